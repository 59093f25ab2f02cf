"""Whether a fit can be trusted, in plain words and with what to try."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from prefbayes.core.inference import Inference
from prefbayes.messages import count, listing

R_HAT, ESS_PER_CHAIN, DIVERGENT_SHARE, DEEP_SHARE, E_BFMI = 1.01, 100, 0.005, 0.05, 0.3
# Among thousands of subjects' values, a few pass 1.01 by chance alone.
SUBJECT_R_HAT, SUBJECT_ESS_PER_CHAIN = 1.05, 25
LEAST_CONTRACTION = 0.25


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


def transitions(fit: Inference) -> tuple[int, int, float]:
    """Count the divergences and the trees at the depth limit, and find the smallest E-BFMI."""
    if "energy" not in (stats := fit.statistics):
        return 0, 0, np.nan
    energy = stats["energy"]
    e_bfmi = np.min(np.mean(np.diff(energy) ** 2, axis=1) / energy.var(axis=1))
    return int(stats["diverging"].sum()), int(stats["reached_max_treedepth"].sum()), float(e_bfmi)


def sampling_problems(fit: Inference) -> list[str]:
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
    flagged = apart.index.union(few.index)
    if len(flagged) and fit.population and fit.population.keys().isdisjoint(flagged):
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


def diagnose(fit: Inference) -> Diagnosis:
    """Run every check."""
    problems, notes = sampling_problems(fit), []
    if 0 < transitions(fit)[0] <= DIVERGENT_SHARE * fit.settings.chains * fit.settings.draws:
        notes.append("So few divergences seldom matter; fit(target_accept=0.95) usually removes them.")
    contraction = _contraction(fit)
    if len(weak := contraction[contraction < LEAST_CONTRACTION]):
        notes.append(
            f"The posterior of {listing(weak.index)} is hardly narrower than the prior, so the data "
            "either say little about it or conflict with the prior. fit.sensitivity() tells which."
        )
    return Diagnosis(fit.convergence, *transitions(fit), contraction, tuple(problems), tuple(notes))


def _contraction(fit: Inference) -> pd.Series:
    """Compare interquartile ranges, which heavy-tailed priors have too. Subjects count by their median."""

    def spread(values: np.ndarray) -> np.ndarray:
        return np.subtract(*np.quantile(values, [0.75, 0.25], axis=0))

    prior = {} if fit.settings.prior_only else fit.prior_draws
    shrunk = {name: 1 - np.median(spread(fit.draws[name]) / spread(v)) ** 2 for name, v in prior.items()}
    return pd.Series(shrunk, name="contraction", dtype=float)
