"""Predictions, simulated answers and the pointwise log-likelihood, a chunk of rows at a time."""

from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import xarray as xr

from prefbayes import limits
from prefbayes.inputs import table
from prefbayes.inputs.distinct import distinct_rows
from prefbayes.messages import choose, count, name_rows, unknown, warn
from prefbayes.results import rows
from prefbayes.results.posterior import Draws, describe, draw_count, stored_name

if TYPE_CHECKING:
    from prefbayes.models.base import Model
    from prefbayes.results.fit import Fit

KNOWN = rows.Groups(rows.typical)
"""For the rows that a model was made on, where there are no newcomers."""


def responses(
    model: "Model", draws: Draws, frame: pd.DataFrame, groups: rows.Groups = KNOWN
) -> Iterator[tuple[slice, rows.Response]]:
    """Yield each chunk of rows with the distribution of its answers."""
    for chunk in rows.chunks(len(frame), draws):
        yield chunk, model.response(draws, frame.iloc[chunk], groups)


def groups_for(subjects: str, seed: int) -> rows.Groups:
    """Read the ``subjects=`` argument of a prediction."""
    kinds = {
        "known": rows.Groups(rows.drawn(seed)),
        "typical": rows.Groups(rows.typical, use_known=False),
        "new": rows.Groups(rows.drawn(seed), use_known=False),
    }
    return choose("kind of subjects", subjects, kinds)


def read_rows(model: "Model", data: Any, subjects: str) -> tuple[pd.DataFrame, np.ndarray]:
    """Return the columns that a prediction needs, and which rows have them all."""
    if data is None:
        return model.table[list(model.predictors)], model.used
    given = set(map(str, getattr(data, "columns", ())))
    absent = [factor for factor in model.factors if factor not in given]
    if absent and subjects == "known":
        raise ValueError(
            f"{unknown('column', absent[0], given)} To predict without it, give subjects='typical' or 'new'."
        )
    frame = table.select(data, [name for name in model.predictors if name not in absent])
    frame = frame.assign(**dict.fromkeys(absent, "new"))
    complete = model.complete(frame)
    if not complete.all():
        gaps = frame.index[~complete]
        warn(f"No prediction for {count(len(gaps), 'row')} with gaps: {name_rows(gaps)}.")
    return frame, complete


def predict(fit: "Fit", data: Any, subjects: str, kind: str, prob: float, seed: int) -> pd.DataFrame:
    """Summarise the predictions of each row; see `Fit.predict`."""
    rng, groups = np.random.default_rng(seed), groups_for(subjects, seed)
    read = choose("kind of prediction", kind, {
        "mean": lambda response: {"": response.mean()},
        "answer": lambda response: {"": response.sample(rng)},
        "values": lambda response: response.values(),
    })  # fmt: skip
    frame, complete = read_rows(fit.model, data, subjects)
    if not complete.any():
        raise ValueError("No row has all the columns that a prediction needs.")
    first, copies = distinct_rows(frame[complete])
    parts = [
        pd.DataFrame({
            column_name(name, statistic): values
            for name, draws in read(response).items()
            for statistic, values in describe(draws, prob).items()
        })
        for _, response in responses(fit.model, fit.draws, frame[complete].iloc[first], groups)
    ]  # fmt: skip
    result = pd.concat(parts).iloc[copies].set_axis(np.flatnonzero(complete))
    return result.reindex(range(len(frame))).set_axis(frame.index)


def column_name(quantity: str, statistic: str) -> str:
    """Name a table's column: a quantity's mean goes under its own name."""
    return statistic if not quantity else quantity if statistic == "mean" else f"{quantity}_{statistic}"


def sample_answers(model: "Model", draws: Draws, seed: int) -> np.ndarray:
    """Draw an answer to every row used, under each draw."""
    _require_room(model, draws)
    rng = np.random.default_rng([seed, 1])  # a stream apart from the one that made the draws
    return np.hstack([response.sample(rng) for _, response in responses(model, draws, model.data)])


def log_likelihoods(model: "Model", draws: Draws, positions: np.ndarray) -> Iterator[np.ndarray]:
    """Yield the (draws, rows) log-likelihood of some of the rows used, chunk by chunk."""
    answers = model.outcome.answers[positions]
    for chunk, response in responses(model, draws, model.data.iloc[positions]):
        yield response.log_likelihood(answers[chunk])


def log_likelihood(fit: "Fit") -> xr.DataArray:
    """Compute the log-likelihood of every row used, all at once."""
    if not fit.model.has_answers:
        raise ValueError("The model has no answers, so it has no likelihood.")
    _require_room(fit.model, fit.draws)
    parts = log_likelihoods(fit.model, fit.draws, np.arange(len(fit.model.data)))
    return next(iter(by_row(fit, np.hstack(list(parts))).values()))


def _require_room(model: "Model", draws: Draws) -> None:
    """Refuse a (draws, rows) array that would not fit in memory beside the chunks that make it."""
    remedy = "Use fewer draws. predict, loo and waic work in chunks, and have no such limit."
    size = 2 * 8 * draw_count(draws) * len(model.data)
    limits.require(size, limits.DRAWS_BYTES, "bytes for every row under every draw", remedy)


def average_answer(model: "Model", draws: Draws, setting: Mapping[str, Any]) -> np.ndarray:
    """Average the expected answer over the rows used, with some predictors set to given values."""
    for column in setting.keys() - set(model.predictors):
        raise unknown("predictor", column, model.predictors)
    frame = table.select(model.data.assign(**setting), model.predictors)
    first, copies = distinct_rows(frame)
    shares = np.bincount(copies) / len(copies)
    return np.sum(
        [response.mean() @ shares[chunk] for chunk, response in responses(model, draws, frame.iloc[first])],
        axis=0,
    )


def r_squared(fit: "Fit") -> np.ndarray:
    """Draw the share of variance explained, as fitted variance over fitted plus residual variance."""
    model, observed = fit.model, fit.model.outcome.points
    if not model.has_answers:
        raise ValueError("R-squared needs answers, and this design has none.")
    if model.outcome.kind == "interval":
        raise ValueError("R-squared needs a number for each answer, and these are intervals.")
    first, copies = distinct_rows(model.data[list(model.predictors)])
    centred = observed - observed.mean()
    counts, totals = np.bincount(copies), np.bincount(copies, centred)
    sums = np.zeros((3, draw_count(fit.draws)))
    for chunk, response in responses(model, fit.draws, model.data.iloc[first]):
        fitted = response.mean() - observed.mean()
        sums += [fitted @ counts[chunk], fitted**2 @ counts[chunk], fitted @ totals[chunk]]
    mean, square, product = sums / len(observed)
    explained = square - mean**2
    return explained / (explained + centred.var() - 2 * product + explained)


def by_row(fit: "Fit", values: np.ndarray) -> xr.Dataset:
    """Label a (draws, rows) array as ArviZ expects."""
    observed = observed_dataset(fit.model)
    shape = (fit.settings.chains, fit.settings.draws)
    coords = {"chain": range(shape[0]), "draw": range(shape[1]), "row": observed["row"]}
    return xr.Dataset({next(iter(observed)): (("chain", "draw", "row"), values.reshape(*shape, -1))}, coords)


def predictive_dataset(fit: "Fit", seed: int) -> xr.Dataset:
    """Draw answers under each of a fit's draws, labelled for ArviZ."""
    return by_row(fit, sample_answers(fit.model, fit.draws, seed))


def observed_dataset(model: "Model") -> xr.Dataset:
    """Label the answers. ``row`` is the position in the user's table."""
    name = stored_name(model.outcome.label, ["row"])
    return xr.Dataset({name: ("row", model.outcome.points)}, {"row": np.flatnonzero(model.used)})
