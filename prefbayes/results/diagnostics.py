"""Whether a fit can be trusted, in plain words and with what to try."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
import xarray as xr

from prefbayes.messages import count, listing
from prefbayes.results.posterior import by_name, scalars

if TYPE_CHECKING:
    from prefbayes.results.fit import Fit

R_HAT, ESS_PER_CHAIN, DIVERGENT_SHARE, DEEP_SHARE, E_BFMI = 1.01, 100, 0.005, 0.05, 0.3
# Among thousands of subjects' values, a few pass 1.01 by chance alone.
SUBJECT_R_HAT, SUBJECT_ESS_PER_CHAIN = 1.05, 25
LEAST_CONTRACTION = 0.25
_SUSPECTS = 5


@dataclass(frozen=True, eq=False)
class Diagnosis:
    """A fit's checks. Printing it gives the verdict in words.

    Attributes
    ----------
    table : pandas.DataFrame
        R-hat, bulk and tail ESS of each population parameter and of the worst-mixing subject values.
    divergences, deep_trees : int
        Transitions that diverged, and that reached the deepest tree allowed.
    e_bfmi : float
        The smallest energy fraction of missing information among the chains.
    contraction : pandas.Series
        For each proper prior, one less the squared ratio of posterior to prior interquartile range.
    problems : tuple of str
        Why the draws can't be trusted.
    notes : tuple of str
        What doesn't spoil the draws but bears on their meaning.
    """

    table: pd.DataFrame
    divergences: int
    deep_trees: int
    e_bfmi: float
    contraction: pd.Series
    problems: tuple[str, ...]
    notes: tuple[str, ...]

    @property
    def ok(self) -> bool:
        """Whether the sampler passed every check."""
        return not self.problems

    def __repr__(self) -> str:
        figures = (
            f"Largest R-hat {self.table['r_hat'].max():.3f}; smallest bulk ESS "
            f"{self.table['ess_bulk'].min():,.0f} and tail ESS {self.table['ess_tail'].min():,.0f}"
        )
        if np.isfinite(self.e_bfmi):
            figures += (
                f"; {count(self.divergences, 'divergence')}; "
                f"{count(self.deep_trees, 'tree')} at the depth limit; E-BFMI {self.e_bfmi:.2f}"
            )
        verdict = "The sampler passed every check." if self.ok else "Don't trust this fit yet."
        return "\n".join([verdict, f"{figures}.", *(f"- {line}" for line in (*self.problems, *self.notes))])


def convergence(values: Mapping[str, np.ndarray]) -> pd.DataFrame:
    """Compute R-hat and effective sample sizes for named (chain, draw) arrays."""
    from arviz_stats.base import array_stats

    stacked = np.array(list(values.values()))
    _, chains, length = stacked.shape
    # A lone chain's halves are compared, so that its drift still shows.
    compared = stacked if chains > 1 else stacked[..., length % 2 :].reshape(len(stacked), 2, -1)
    with np.errstate(all="ignore"):
        columns = {
            "ess_bulk": array_stats.ess(stacked, method="bulk"),
            "ess_tail": array_stats.ess(stacked, method="tail", prob=(0.05, 0.95)),
            "r_hat": array_stats.rhat(compared),
        }
    return pd.DataFrame(columns, index=list(values))


def convergence_table(fit: "Fit") -> pd.DataFrame:
    """Check every population parameter, and the subject values that a quick screen ranks worst."""
    population = fit.population
    others = {
        name: array
        for name, array in by_name(fit.posterior).items()
        if array.ndim > 2 and name not in fit.model.reported
    }
    suspects = sorted((suspect for item in others.items() for suspect in _screen(*item)), key=lambda s: -s[0])
    table = convergence(population | {name: values for _, name, values in suspects[:_SUSPECTS]})
    return table.assign(population=table.index.isin(list(population)))


def _screen(name: str, array: xr.DataArray) -> list[tuple[float, str, np.ndarray]]:
    """Rank a variable's entries by how much of their variance lies between stretches of the chains."""
    values = array.to_numpy().reshape(*array.shape[:2], -1)
    length = max(1, array.shape[1] // 10)
    stretches = values[:, : array.shape[1] // length * length].reshape(
        len(values), -1, length, values.shape[-1]
    )
    with np.errstate(all="ignore"):
        between = np.nan_to_num(stretches.mean(axis=2).var(axis=(0, 1)) / values[:, ::5].var(axis=(0, 1)))
    labels = list(scalars(name, array))
    return [(between[i], labels[i], values[..., i]) for i in np.argsort(-between)[:_SUSPECTS]]


def transitions(fit: "Fit") -> tuple[int, int, float]:
    """Count the divergences and the trees at the depth limit, and find the smallest E-BFMI."""
    stats = fit.idata.get("sample_stats")
    if stats is None or "energy" not in stats:
        return 0, 0, np.nan
    energy = stats["energy"].to_numpy()
    e_bfmi = np.min(np.mean(np.diff(energy) ** 2, axis=1) / energy.var(axis=1))
    return int(stats["diverging"].sum()), int(stats["reached_max_treedepth"].sum()), float(e_bfmi)


def sampling_problems(fit: "Fit") -> list[str]:
    """Say what is wrong with the draws, and what to try."""
    if fit.settings.prior_only and "sample_stats" not in fit.idata:
        return []  # independent draws
    table, chains, total = fit.convergence, fit.settings.chains, fit.settings.chains * fit.settings.draws
    divergences, deep_trees, e_bfmi = transitions(fit)
    ess = table[["ess_bulk", "ess_tail"]].min(axis=1)
    apart = table["r_hat"][table["r_hat"] > np.where(table["population"], R_HAT, SUBJECT_R_HAT)]
    few = ess[~(ess >= chains * np.where(table["population"], ESS_PER_CHAIN, SUBJECT_ESS_PER_CHAIN))]
    problems = []
    if not any(np.ptp(array.to_numpy(), axis=1).any() for array in fit.posterior.values()):
        problems.append("The sampler never moved. Try method='nuts', with more tune=.")
    if len(apart):
        problems.append(
            f"The chains disagree on {listing(apart.index)} (R-hat up to {apart.max():.3f}, and {R_HAT} is "
            "the limit). Try more tune= and draws=; if that fails, the design may not identify them, so "
            "tighten their priors or simplify the model."
        )
    if len(few):
        problems.append(
            f"There are too few effective draws of {listing(few.index)} (ESS down to {few.min():.0f}) "
            "for steady means and intervals. Try more draws=."
        )
    if (
        len(flagged := apart.index.union(few.index))
        and fit.population.keys().isdisjoint(flagged)
        and fit.population
    ):
        problems.append("That concerns single subjects or groups; the population parameters mix well.")
    if divergences > DIVERGENT_SHARE * total:
        problems.append(
            f"{divergences:,} of {total:,} transitions diverged, so part of the posterior may have been "
            "missed. Try fit(target_accept=0.95), or priors that rule out extreme values."
        )
    if deep_trees > DEEP_SHARE * total:
        problems.append(
            f"{deep_trees:,} of {total:,} transitions stopped at the tree depth limit, a sign of parameters "
            "that trade off. Try tighter priors, or fit(max_treedepth=12)."
        )
    if e_bfmi < E_BFMI:
        problems.append(
            f"E-BFMI is {e_bfmi:.2f}, below {E_BFMI}: the chains explore the tails slowly. "
            "Try lighter-tailed priors on the sds, or pool a parameter completely."
        )
    return problems


def diagnose(fit: "Fit") -> Diagnosis:
    """Run every check."""
    divergences, deep_trees, e_bfmi = transitions(fit)
    problems, notes = sampling_problems(fit), []
    if 0 < divergences <= DIVERGENT_SHARE * fit.settings.chains * fit.settings.draws:
        notes.append("So few divergences seldom matter; fit(target_accept=0.95) usually removes them.")
    contraction = _contraction(fit)
    if len(weak := contraction[contraction < LEAST_CONTRACTION]):
        notes.append(
            f"The posterior of {listing(weak.index)} is hardly narrower than the prior, so the data "
            "either say little about it or conflict with the prior. fit.sensitivity() tells which."
        )
    return Diagnosis(
        fit.convergence, divergences, deep_trees, e_bfmi, contraction, tuple(problems), tuple(notes)
    )


def _contraction(fit: "Fit") -> pd.Series:
    """Compare interquartile ranges, which heavy-tailed priors have too. Subjects count by their median."""

    def spread(values: np.ndarray) -> np.ndarray:
        return np.subtract(*np.quantile(values, [0.75, 0.25], axis=0))

    prior = {} if fit.settings.prior_only else fit.model.prior_draws(fit.settings.seed)
    shrunk = {
        name: 1 - np.median(spread(fit.draws[name]) / spread(values)) ** 2 for name, values in prior.items()
    }
    return pd.Series(shrunk, name="contraction", dtype=float)
