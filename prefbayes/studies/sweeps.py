"""Does the result depend on the prior? One model, fitted under many."""

import functools
import itertools
import math
import os
from collections.abc import Mapping, Sequence, Sized
from concurrent.futures import Executor
from dataclasses import dataclass
from typing import Any

import pandas as pd

from prefbayes.core import diagnostics
from prefbayes.core.definition import Definition, definition_of
from prefbayes.core.inference import Inference, inference_of, require_memory
from prefbayes.display.text import number
from prefbayes.messages import count, listing, warn
from prefbayes.models.base import Model, as_fit
from prefbayes.parameters.priors import Distribution, read_priors
from prefbayes.parameters.quantities import Quantity
from prefbayes.results import batch, storage
from prefbayes.results.fit import Fit
from prefbayes.results.hypotheses import Rope
from prefbayes.sampling.settings import Settings
from prefbayes.studies.comparison import compare

BASELINE = "baseline"
_FACTOR = 3
_COLUMNS = ("scenario", "parameter", "mean", "sd", "lower", "upper", "median", "shift")
_CHECKS = ("ess_bulk", "ess_tail", "r_hat", "mcse_mean", "divergences", "converged", "error")


@dataclass(frozen=True, eq=False, repr=False)
class SweepHypothesis:
    """One statement's probability under each scenario.

    Attributes
    ----------
    text : str
    table : pandas.DataFrame
        By scenario: the ``probability``, any ROPE masses, and the ``conclusion``.

    Examples
    --------
    >>> study = pb.sweep(fit, {"linear": {"rho": 1}})
    >>> study.hypothesis("gamma < 1").changes
    False
    """

    text: str
    table: pd.DataFrame

    @property
    def probability(self) -> pd.Series:
        """The probability, by scenario."""
        return self.table["probability"]

    @property
    def changes(self) -> bool:
        """Whether the scenarios that could be fitted lead to different conclusions."""
        return self.table["conclusion"][self.probability.notna()].nunique() > 1

    def __repr__(self) -> str:
        verdict = (
            "The conclusion changes with the prior."
            if self.changes
            else "The conclusion is the same under every prior that was fitted."
        )
        return f"P({self.text})\n{self.table.to_string(float_format='{:.3f}'.format)}\n{verdict}"


@dataclass(frozen=True, eq=False, repr=False)
class Sweep:
    """The fits of one model under several priors.

    Attributes
    ----------
    scenarios : tuple of str
        Their names, starting with ``"baseline"``, the model as it was given.
    fits : dict of str to Fit
    errors : dict of str to str
        Why a scenario has no fit.

    Examples
    --------
    >>> study = pb.sweep(fit, {"linear": {"rho": 1}})
    >>> study.scenarios
    ('baseline', 'linear')
    """

    scenarios: tuple[str, ...]
    fits: Mapping[str, Fit[Any]]
    errors: Mapping[str, str]

    def __repr__(self) -> str:
        table = self.summary()
        shifts = table.pivot_table(index="scenario", columns="parameter", values="shift", sort=False)
        heading = f"Sweep over {count(len(self.scenarios), 'scenario')}"
        lines = [
            f"{heading}: shift of each mean, in baseline posterior sds",
            shifts.to_string(float_format=number),
            *(f"{name} failed: {error}" for name, error in self.errors.items()),
        ]
        if doubtful := _doubtful(self.fits):
            lines.append(f"Don't trust the fits of {listing(doubtful)} yet.")
        return "\n".join(lines)

    def summary(self, names: Sequence[str] | None = None, *, prob: float = 0.95) -> pd.DataFrame:
        """Tabulate every scenario's estimates.

        Parameters
        ----------
        names : list of str, optional
            Which quantities. By default the population-level ones.
        prob : float
            The probability in each interval.

        Returns
        -------
        pandas.DataFrame
            A row for each ``scenario`` and ``parameter``: the columns of `Fit.summary`, the ``shift`` of
            the mean in baseline posterior sds, and the scenario's ``divergences``, ``converged`` and
            ``error``. A failed scenario has one row, and a parameter has none where it is fixed.

        Examples
        --------
        >>> study = pb.sweep(fit, {"linear": {"rho": 1}})
        >>> study.summary(["gamma"])[["scenario", "mean", "shift"]]
        """
        tables = {name: _estimates(fit, names, prob) for name, fit in self.fits.items()}
        baseline = tables.get(BASELINE, pd.DataFrame(columns=["mean", "sd"], dtype=float))

        def rows(name: str) -> pd.DataFrame:
            if name in self.errors:
                return pd.DataFrame({"scenario": [name], "converged": False, "error": self.errors[name]})
            table, fit = tables[name], self.fits[name]
            base = baseline.reindex(table.index)
            checks = {"divergences": fit.divergences, "converged": not _doubtful({name: fit})}
            shift = (table["mean"] - base["mean"]) / base["sd"]
            return table.assign(scenario=name, parameter=table.index, shift=shift, **checks)

        stacked = pd.concat(map(rows, self.scenarios), ignore_index=True)
        return stacked.reindex(columns=[*_COLUMNS, *_CHECKS]).astype({"error": "str"})

    def hypothesis(self, text: str, *, rope: Rope | None = None, threshold: float = 0.95) -> SweepHypothesis:
        """Give a statement's probability under each scenario, and say whether the conclusion changes.

        Parameters
        ----------
        text, rope
            As in `Fit.hypothesis`.
        threshold : float
            The conclusion is ``"supported"`` from this probability up, ``"rejected"`` from
            ``1 - threshold`` down, and ``"undecided"`` between.

        Examples
        --------
        >>> study = pb.sweep(fit, {"linear": {"rho": 1}})
        >>> study.hypothesis("gamma < 1").probability
        """
        if not 0.5 < threshold <= 1:
            raise ValueError(f"threshold= is a probability above 0.5; got {threshold!r}.")
        results = {name: fit.hypothesis(text, rope=rope) for name, fit in self.fits.items()}
        columns = ["probability", *(["below", "inside", "above"] if rope is not None else [])]
        shares = {c: {name: getattr(result, c) for name, result in results.items()} for c in columns}
        table = pd.DataFrame(shares, index=self.scenarios, dtype=float)
        p = table["probability"]
        cases = [(p.isna(), "failed"), (p >= threshold, "supported"), (p <= 1 - threshold, "rejected")]
        conclusion = pd.Series("undecided", table.index).case_when(cases)
        text = next((result.text for result in results.values()), text)
        return SweepHypothesis(text, table.assign(conclusion=conclusion))

    def compare(self, **options: Any) -> pd.DataFrame:
        """Rank the scenarios by LOO.

        Parameters
        ----------
        **options
            The keywords of `compare`.

        Examples
        --------
        >>> study = pb.sweep(fit, {"linear": {"rho": 1}})
        >>> study.compare()
        """
        return compare(self.fits, **options)

    def plot(self, names: Sequence[str] | None = None, **options: Any) -> Any:
        """Draw each parameter's estimate and interval under each scenario.

        Parameters
        ----------
        names : list of str, optional
            Which quantities. By default the first few of a summary.
        **options
            ``prob``, the probability in each interval, and ``ax``, the axes for a single quantity.

        Examples
        --------
        >>> study = pb.sweep(fit, {"linear": {"rho": 1}})
        >>> axes = study.plot(["gamma"])
        """
        from prefbayes.display import studies

        return studies.plot_sweep(self, names, **options)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write every fit to one netCDF file, which `load` reads.

        Parameters
        ----------
        path : path

        Examples
        --------
        >>> study = pb.sweep(fit, {"linear": {"rho": 1}})
        >>> study.save("sweep.nc")
        """
        groups = {name: f"fit_{position}" for position, name in enumerate(self.scenarios)}
        fits = {groups[name]: storage.fit_tree(inference_of(fit)) for name, fit in self.fits.items()}
        spec = {"scenarios": self.scenarios, "errors": dict(self.errors)}
        storage.write(storage.tree("sweep", spec, fits), path)


def sweep(
    model: Model | Fit[Any],
    priors: Mapping[str, Any] | None = None,
    *,
    executor: Executor | None = None,
    store: batch.Store = None,
    **settings: Any,
) -> Sweep:
    """Fit a model as it is, and again under other priors.

    Parameters
    ----------
    model : Model or Fit
        For a fit, its model, with its settings as the defaults.
    priors : dict, optional
        A grid, ``{key: [prior, ...], ...}``, whose every combination is fitted; or named scenarios,
        ``{name: {key: prior, ...}, ...}``. By default each top-level prior is made three times wider
        and three times narrower, one at a time. A scenario named ``"baseline"`` replaces the model's own.
    executor : concurrent.futures.Executor, optional
        Where the fits run. By default, threads on all cores. The results are the same on any.
    store : path, optional
        A folder that keeps each finished fit, so that an interrupted study resumes. A fit is reused
        only if the model, priors, data, settings and library versions are all the same.
    **settings
        The arguments of `Model.fit`. All scenarios share one seed, so each equals a separate fit.

    Examples
    --------
    >>> priors = [pb.Prior("Normal", mu=1, sigma=sigma) for sigma in (0.05, 0.5)]
    >>> pb.sweep(model, {"gamma": priors}, seed=1).summary(["gamma"])
    """
    if isinstance(model, Fit):
        settings = model.settings.arguments() | settings
        model = model.model
    given = definition_of(model)
    chosen = batch.study_settings(given, settings, store)
    changes: dict[str, Any] = {BASELINE: {}, **_scenarios(given.for_method(chosen.method), priors)}
    require_memory(given, chosen, fits=len(changes))
    models = {name: given.replace(priors=own).for_method(chosen.method) for name, own in changes.items()}
    pool = batch.JobPool(executor, store, chosen.cores, chosen.progressbar)
    jobs = [functools.partial(_fit, each, chosen) for each in models.values()]
    results = dict(zip(models, pool.run(jobs, "Sweeping"), strict=True))
    fits = {n: as_fit(Inference(models[n], *r)) for n, r in results.items() if isinstance(r, tuple)}
    errors = batch.errors(results)
    if not fits:
        raise ValueError(f"Every scenario failed. The first error: {errors[BASELINE]}")
    if errors:
        warn(f"No fit for {listing(errors)}. The first error: {next(iter(errors.values()))}")
    if doubtful := _doubtful(fits):
        warn(f"Don't trust the fits of {listing(doubtful)} yet. See study.fits[name].diagnose().")
    return Sweep(tuple(models), fits, errors)


def _fit(model: Definition, settings: Settings, fitter: batch.Fitter) -> tuple[Any, ...]:
    """Return a fit without its model, whose copy in another process lacks the table's unused columns."""
    fit = fitter(model, settings)
    return fit.idata, fit.settings, fit.versions


def _doubtful(fits: Mapping[str, Fit[Any]]) -> list[str]:
    return [name for name, fit in fits.items() if diagnostics.sampling_problems(inference_of(fit))]


def _estimates(fit: Fit[Any], names: Sequence[str] | None, prob: float) -> pd.DataFrame:
    """Summarise those of the named quantities that a scenario leaves free."""
    if names is not None:
        fixed = definition_of(fit.model).parameters.fixed
        names = [name for name in ([names] if isinstance(names, str) else names) if name not in fixed]
        if not names:
            return pd.DataFrame(columns=["mean", "sd"], dtype=float)
    return fit.summary(names, prob=prob)


def _scenarios(model: Definition, priors: Mapping[str, Any] | None) -> dict[str, Mapping[str, Any]]:
    if priors is None:
        return _wider_and_narrower(model)
    values = list(priors.values()) if isinstance(priors, Mapping) else []
    if values and all(isinstance(value, Mapping) for value in values):
        batch.require_room(len(priors))
        return {str(name): change for name, change in priors.items()}
    if values and all(isinstance(v, Sized) and not isinstance(v, str | Mapping) and len(v) for v in values):
        return _grid(priors)
    raise ValueError("sweep takes a grid, {key: [prior, ...]}, or named scenarios, {name: {key: prior}}.")


def _wider_and_narrower(model: Definition) -> dict[str, Mapping[str, Any]]:
    priors = {name: q.prior for name, q in model.priors.items() if isinstance(q.prior, Distribution)}
    if rigid := [name for name, prior in priors.items() if prior.widened(_FACTOR) is None]:
        warn(f"The priors of {listing(rigid)} have no scale to change. To vary them, give sweep a grid.")
    scalable = [name for name in priors if name not in rigid]
    factors = {"narrower": 1 / _FACTOR, "wider": _FACTOR}
    return {f"{n} {label}": {n: priors[n].widened(f)} for n in scalable for label, f in factors.items()}


def _grid(priors: Mapping[str, Any]) -> dict[str, Mapping[str, Any]]:
    batch.require_room(math.prod(map(len, priors.values())))
    scenarios: dict[str, Mapping[str, Any]] = {}
    for combination in itertools.product(*priors.values()):
        change = dict(zip(priors, combination, strict=True))  # as given, so that a Series keeps its ids
        name = "; ".join(f"{key}: {Quantity(key, p).describe()}" for key, p in read_priors(change).items())
        scenarios[f"{name} ({len(scenarios) + 1})" if name in scenarios else name] = change
    return scenarios
