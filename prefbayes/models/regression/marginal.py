"""Average marginal effects: how the expected answer moves with each column of the data."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd
import pytensor.tensor as pt

from prefbayes.answers.base import Response
from prefbayes.core.definition import Definition
from prefbayes.draws import Draws, chunks, describe
from prefbayes.graphs import shared
from prefbayes.inputs import table
from prefbayes.inputs.covariates import Design
from prefbayes.inputs.distinct import distinct_rows
from prefbayes.messages import warn

_RELATIVE_STEP = 1e-6


@dataclass(frozen=True)
class _Effect:
    """A column's slope, or with `levels` the change from the first to the second."""

    name: str
    column: str
    levels: tuple[object, object] | None = None

    def __str__(self) -> str:
        return "slope" if self.levels is None else "{} to {}".format(*self.levels)


def average_effects(model: Definition, draws: Draws, discrete: bool, prob: float) -> pd.DataFrame:
    """Tabulate a regression's average marginal effects; see `Fit.marginal_effects`."""
    effects = list(_effects(model.parameters.predictors[0].design, model.data, discrete))
    if not effects:
        raise ValueError("This regression has no predictor with a marginal effect.")
    first, copies = distinct_rows(model.data[list(model.predictors)])
    shares = np.bincount(copies) / len(copies)
    respond = partial(model.response, draws)
    totals = 0.0
    for chunk in chunks(len(first), draws):
        frame = model.data.iloc[first[chunk]]
        slope = _slope_of_mean(respond(frame))
        each = [_in_rows(effect, frame, respond, slope) @ shares[chunk] for effect in effects]
        totals = totals + np.column_stack(each)
    summary = pd.DataFrame(describe(np.asarray(totals), prob), index=[effect.name for effect in effects])
    return summary.assign(effect=list(map(str, effects)))


def _effects(design: Design, frame: pd.DataFrame, discrete: bool) -> Iterator[_Effect]:
    expressions = [predictor.expression for predictor in design.formula.predictors]
    for column in dict.fromkeys(name for expression in expressions for name in expression.names):
        mentions = [expression for expression in expressions if column in expression.names]
        has_steps = any(expression.has_steps for expression in mentions)
        if column in design.factors or any(column in expression.text_names for expression in mentions):
            reference, *others = design.factors.get(column, table.labels(frame, column)[1])
            yield from (_Effect(f"{column}[{level}]", column, (reference, level)) for level in others)
        elif (discrete or has_steps) and np.isin(table.numbers(frame, column), (0, 1)).all():
            yield _Effect(column, column, (0, 1))
        elif has_steps:
            warn(f"{column!r} enters through a step, so it has no slope. Make the step a column of its own.")
        else:
            yield _Effect(column, column)


def _slope_of_mean(response: Response) -> np.ndarray:
    """Differentiate the mean in the linear predictor, once for all columns."""
    eta = shared(response.arrays(response.signal)[0].T)
    return response.arrays(pt.grad(response.law.mean(eta, response.rows).sum(), eta))[0]


def _in_rows(effect: _Effect, frame: pd.DataFrame, respond: Callable, slope: np.ndarray) -> np.ndarray:
    def at(values: object) -> Response:
        return respond(frame.assign(**{effect.column: values}))

    if effect.levels:
        return at(effect.levels[1]).mean() - at(effect.levels[0]).mean()
    values = table.numbers(frame, effect.column)
    sizes = np.abs(values)
    # A positive column may be logged, so its step must not cross zero.
    step = _RELATIVE_STEP * (sizes if values.min() > 0 else sizes + (sizes.mean() or 1.0))
    above, below = at(values + step), at(values - step)
    return slope * above.arrays(above.signal - below.signal)[0] / (2 * step)
