"""Which of several fits predicts best, once it is certain that they predict the same thing."""

import os
from collections.abc import Mapping
from concurrent.futures import Executor
from dataclasses import replace

import numpy as np
import pandas as pd
import xarray as xr

from prefbayes.inputs import table
from prefbayes.inputs.distinct import distinct
from prefbayes.messages import choose, listing, name_rows, quiet, warn
from prefbayes.models.base import Model
from prefbayes.results import batch, scores
from prefbayes.results.fit import Fit
from prefbayes.results.scores import QUESTIONS, Score
from prefbayes.studies import folds as kfold


def compare(
    fits: Mapping[str, Fit],
    *,
    by: str = "row",
    refit: bool = False,
    folds: int = 5,
    subject: str | None = None,
    seed: int = 0,
    executor: Executor | None = None,
    store: str | os.PathLike[str] | None = None,
    progressbar: bool = True,
) -> pd.DataFrame:
    """Rank fits by how well they predict answers that they haven't seen.

    Rows are matched by their content, whatever their order. Fits to other rows or another outcome
    are refused. A transformed response is scored as a density of the column that it came from.

    Parameters
    ----------
    fits : dict of str to Fit
    by : {"row", "subject"}
        The question. ``"row"`` asks about new answers from known subjects, by LOO. ``"subject"`` asks
        about new subjects, by grouped K-fold with their effects integrated out, and refits.
    refit : bool
        With ``by="row"``, fit again without each row whose Pareto k is too high.
    folds : int
        With ``by="subject"``, the number of groups into which subjects are dealt.
    subject : str, optional
        The column of ids, if no model has one.
    seed : int
        For dealing the subjects. Each refit keeps the settings of its own fit.
    executor, store, progressbar
        As in `sweep`.

    Returns
    -------
    pandas.DataFrame
        ArviZ's table, best first and unrounded. The question heads its columns.
    """
    question = choose("value of by=", by, QUESTIONS)
    if (
        not isinstance(fits, Mapping)
        or len(fits) < 2
        or not all(isinstance(fit, Fit) for fit in fits.values())
    ):
        raise ValueError("compare takes a dict of two or more fits, as in {'rdu': fit, 'eu': other}.")
    first = next(iter(fits))
    orders = {name: _align(first, fits[first].model, name, fit.model) for name, fit in fits.items()}
    runner = batch.Runner(executor, store, progressbar=progressbar)
    if by == "row":
        results: Mapping[str, Score | batch.Failure] = {
            name: _by_row(name, fit, orders[name], refit, runner) for name, fit in fits.items()
        }
    else:
        results = _by_subject(fits, orders, subject, folds, seed, runner)
    ranked = _rank({name: score for name, score in results.items() if isinstance(score, Score)})
    if failed := {
        name: result.error for name, result in results.items() if isinstance(result, batch.Failure)
    }:
        warn(f"A refit failed for {listing(failed)}; see the column 'error'.")
        ranked = pd.concat([ranked, pd.DataFrame({"error": failed})])
    return ranked.rename_axis(columns=question)


def _align(reference_name: str, reference: Model, name: str, model: Model) -> np.ndarray:
    """Return the position in a model of each of the reference's rows, or say why they can't be compared."""
    pair, ours, theirs = f"{reference_name!r} and {name!r}", reference.outcome, model.outcome
    if set(ours.columns) != set(theirs.columns):
        raise ValueError(
            f"{pair} predict different outcomes, {ours.label} and {theirs.label}, so their scores can't be compared."
        )
    size = len(reference.data)
    if size != len(model.data):
        raise ValueError(
            f"{pair} were fitted to different rows: {size:,} and {len(model.data):,}. If gaps are the cause, drop those rows from both."
        )
    common = [column for column in reference.data if column in model.data]
    answers = [column for column in ours.columns if column in common]
    for columns in (common, answers):
        both = [_comparable(reference.data, model.data, column) for column in columns]
        if not answers:
            both.append(np.concatenate([ours.points, theirs.points]))
        content = distinct(2 * size, *both)[1]
        labels = reference.data.index.append(model.data.index).factorize()[0]
        # A predictor of one name may be coded differently in two tables. Then the index must vouch for the rows.
        keys = content if columns is common else distinct(2 * size, content, labels)[1]
        mine, other = (np.lexsort([labels[half], keys[half]]) for half in (slice(size), slice(size, None)))
        if not (unmatched := keys[:size][mine] != keys[size:][other]).any():
            break
    else:
        absent = ~np.isin(keys[:size], keys[size:])
        raise ValueError(
            f"{pair} were fitted to different rows or answers: see {name_rows(reference.data.index[absent if absent.any() else mine[unmatched]])} of the first."
        )
    order = other[np.argsort(mine)]
    if (np.broadcast_to(ours.is_density, size) != np.broadcast_to(theirs.is_density, size)[order]).any():
        raise ValueError(
            f"Of {pair}, one gives a density where the other gives a probability. A density depends on the unit, so they can't be compared."
        )
    if len({ours.kind, theirs.kind}) == 2 and {ours.kind, theirs.kind} & {"binary", "interval"}:
        raise ValueError(f"{pair} predict different kinds of outcome, {ours.kind} and {theirs.kind}.")
    if ours.kind == "binary" and len(set(ours.answers == theirs.answers[order])) > 1:
        raise ValueError(f"{pair} predict different events, {ours.label} and {theirs.label}.")
    return order


def _comparable(first: pd.DataFrame, second: pd.DataFrame, column: str) -> np.ndarray:
    """Stack one column of two tables, so that 1, 1.0 and "1" are equal."""
    both = pd.concat([first[column].astype(object), second[column].astype(object)], ignore_index=True)
    numbers = pd.to_numeric(both, errors="coerce")
    return (
        numbers.to_numpy(float)
        if numbers.count() == both.count()
        else both.astype(str).str.strip().to_numpy()
    )


def _by_row(name: str, fit: Fit, order: np.ndarray, refit: bool, runner: batch.Runner) -> Score:
    with quiet():
        score = scores.loo(fit, refit, runner)
    if len(score.doubtful):
        warn(
            f"LOO may be too kind to {name!r}: Pareto k is above {score.good_k:.2f} in {name_rows(score.pointwise.index[score.doubtful])}. refit=True mends that."
        )
    assert score.pareto_k is not None
    return replace(
        score,
        pointwise=(score.pointwise + fit.model.outcome.log_jacobian).iloc[order],
        pareto_k=score.pareto_k.iloc[order],
    )


def _by_subject(
    fits: Mapping[str, Fit],
    orders: Mapping[str, np.ndarray],
    subject: str | None,
    folds: int,
    seed: int,
    runner: batch.Runner,
) -> dict[str, Score | batch.Failure]:
    codes, ids = _subjects(fits, orders, subject)
    if not 2 <= folds <= len(ids):
        raise ValueError(f"folds= lies between 2 and the number of subjects, {len(ids)}; got {folds}.")
    fold_of = np.random.default_rng(seed).permutation(len(ids)) % folds
    subjects = {name: codes[np.argsort(order)] for name, order in orders.items()}
    done = iter(
        runner.run(
            [job for name, fit in fits.items() for job in kfold.jobs(fit, subjects[name], fold_of)], "Folds"
        )
    )
    results: dict[str, Score | batch.Failure] = {}
    for name, fit in fits.items():
        parts, elpd = [next(done) for _ in range(folds)], np.empty(len(ids))
        if failures := [part for part in parts if isinstance(part, batch.Failure)]:
            results[name] = failures[0]
            continue
        for fold, part in enumerate(parts):
            elpd[fold_of == fold] = part
        jacobian = np.bincount(subjects[name], np.broadcast_to(fit.model.outcome.log_jacobian, len(codes)))
        p = float(kfold.in_sample(fit, subjects[name]).sum() - elpd.sum())
        results[name] = Score(f"{folds}-fold", pd.Series(elpd + jacobian, ids), p, by="subject")
    return results


def _subjects(
    fits: Mapping[str, Fit], orders: Mapping[str, np.ndarray], subject: str | None
) -> tuple[np.ndarray, pd.Index]:
    """Find each aligned row's subject, and check that the models agree on who is who."""
    found = []
    for name, fit in fits.items():
        model = fit.model
        if column := model.subject or (subject if name == next(iter(fits)) else None):
            codes, ids = table.labels(table.select(model.source, [column])[model.used], column)
            found.append((codes[orders[name]], ids))
    if not found or (found[0][0] < 0).any():
        raise ValueError("by='subject' needs each row's subject. Give subject= to a model, or to compare.")
    codes, ids = found[0]
    if any(
        len(distinct(len(codes), codes, other)[0]) != len(ids) or len(labels) != len(ids)
        for other, labels in found
    ):
        raise ValueError(
            "The models divide the rows into different subjects, so they can't be compared by subject."
        )
    return codes, ids


def _rank(scored: Mapping[str, Score]) -> pd.DataFrame:
    import arviz_stats
    from arviz_stats.utils import ELPDDataLOO

    if not scored:
        return pd.DataFrame()
    # Stacking exponentiates the pointwise values, and a subject's total would underflow.
    best = np.max([score.pointwise for score in scored.values()], axis=0)
    inputs = {
        name: ELPDDataLOO(
            elpd=score.elpd, se=score.se, p=score.p, n_samples=0, n_data_points=len(best), scale="log",
            warning=False, good_k=score.good_k, elpd_i=xr.DataArray(score.pointwise.to_numpy() - best, dims="row"),
            pareto_k=None if score.pareto_k is None else xr.DataArray(score.pareto_k.to_numpy(), dims="row"),
        )
        for name, score in scored.items()
    }  # fmt: skip
    return arviz_stats.compare(inputs, round_to="none")
