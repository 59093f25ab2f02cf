"""The one result type."""

import os
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import xarray as xr

from prefbayes.display import text
from prefbayes.messages import choose
from prefbayes.results import batch, diagnostics, hypotheses, prediction, scores, sensitivity, storage
from prefbayes.results.posterior import Draws, by_name, describe, scalars, thin
from prefbayes.sampling.settings import Settings

if TYPE_CHECKING:
    from prefbayes.models.base import Model


@dataclass(frozen=True, eq=False, repr=False)
class Fit:
    """A model with its posterior draws. Every model and sampler returns one.

    Attributes
    ----------
    model : Model
    idata : xarray.DataTree
        ArviZ's groups ``posterior``, ``sample_stats`` and ``observed_data``.
    settings : Settings
        The arguments of the fit, the seed among them.
    versions : dict
        The libraries that made it.
    """

    model: "Model"
    idata: xr.DataTree
    settings: Settings
    versions: Mapping[str, str] = field(default_factory=dict)

    def __repr__(self) -> str:
        return text.fit_text(self)

    def _repr_html_(self) -> str:
        from prefbayes.display import html

        return html.fit_html(self)

    @cached_property
    def posterior(self) -> xr.Dataset:
        """The posterior group of ``idata``."""
        return self.idata["posterior"].to_dataset()

    @cached_property
    def draws(self) -> Draws:
        """Each quantity's draws as an array, chains run together. Fixed values are repeated."""
        total = self.settings.chains * self.settings.draws
        fixed = {name: np.asarray(slot.prior) for name, slot in self.model.priors.items() if slot.is_fixed}
        return {name: np.broadcast_to(value, (total, *value.shape)) for name, value in fixed.items()} | {
            name: array.to_numpy().reshape(total, *array.shape[2:])
            for name, array in by_name(self.posterior).items()
        }

    @cached_property
    def population(self) -> dict[str, np.ndarray]:
        """The (chain, draw) array behind each row of the default summary."""
        variables = by_name(self.posterior)
        return self.scalars([name for name in self.model.reported if name in variables])

    @cached_property
    def convergence(self) -> pd.DataFrame:
        """R-hat and ESS of the population parameters and the worst-mixing subject values."""
        return diagnostics.convergence_table(self)

    @cached_property
    def psis_loo(self) -> scores.Score:
        """LOO before any refit."""
        return scores.psis_loo(self)

    @property
    def divergences(self) -> int:
        """How many transitions diverged."""
        return diagnostics.transitions(self)[0]

    def scalars(self, names: Sequence[str]) -> dict[str, np.ndarray]:
        """Return (chain, draw) arrays for quantities such as ``gamma``, or entries such as ``gamma[7]``."""
        variables, found = by_name(self.posterior), dict[str, np.ndarray]()
        for name in [names] if isinstance(names, str) else names:
            stem = (
                name if name in variables else next((v for v in variables if name.startswith(f"{v}[")), name)
            )
            entries = scalars(stem, choose("parameter", stem, variables))
            found |= entries if stem == name else {name: choose("entry", name, entries)}
        return found

    def thinned(self, most: int) -> Draws:
        """Return at most so many of `draws`, evenly spaced."""
        return thin(self.draws, most)

    def replicates(self, most: int) -> tuple[np.ndarray, np.ndarray]:
        """Give the expected and the simulated answers, each (draws, rows used), under `thinned` draws."""
        draws = self.thinned(most)
        means = [part.mean() for _, part in prediction.responses(self.model, draws, self.model.data)]
        return np.hstack(means), prediction.sample_answers(self.model, draws, self.settings.seed)

    def summary(self, names: Sequence[str] | None = None, *, prob: float = 0.95) -> pd.DataFrame:
        """Tabulate the estimates.

        Parameters
        ----------
        names : list of str, optional
            Which quantities. By default the population-level ones, or, if there are none, each
            subject's.
        prob : float
            The probability in the equal-tailed interval from ``lower`` to ``upper``.

        Returns
        -------
        pandas.DataFrame
            Indexed by name: ``mean``, ``sd``, ``lower``, ``upper``, ``ess_bulk``, ``ess_tail``,
            ``r_hat`` and ``mcse_mean``.
        """
        from arviz_stats.base import array_stats

        if names is None and self.population:
            values, checks = self.population, self.convergence.drop(columns="population")
        else:
            values = self.scalars(list(by_name(self.posterior)) if names is None else names)
            if not values:
                raise ValueError("names= is empty. Leave it out for the default rows.")
            checks = diagnostics.convergence(values)
        stacked = np.array(list(values.values()))
        estimates = pd.DataFrame(describe(stacked.reshape(len(values), -1).T, prob), index=list(values))
        with np.errstate(all="ignore"):
            return estimates.join(checks).assign(mcse_mean=array_stats.mcse(stacked, method="mean"))

    def subjects(self, *, prob: float = 0.95) -> pd.DataFrame:
        """Tabulate each subject's parameters, on the natural scale.

        Returns
        -------
        pandas.DataFrame
            Indexed by the user's ids. Posterior means stand under the parameters' own names, and are
            followed by ``_sd``, ``_lower`` and ``_upper`` columns.
        """
        names, ids = self.model.by_subject
        if not names:
            raise ValueError("No parameter of this model varies by subject. Give subject=, or a group term.")
        described = {name: describe(self.draws[name], prob) for name in names}
        statistics = ("mean", "sd", "lower", "upper")
        return pd.DataFrame(
            {prediction.column_name(n, s): described[n][s] for s in statistics for n in names}, index=ids
        )

    def diagnose(self) -> diagnostics.Diagnosis:
        """Check R-hat, ESS, divergences, tree depth, E-BFMI and what the data added to each prior."""
        return diagnostics.diagnose(self)

    def sampling_problems(self) -> list[str]:
        """List the reasons not to trust the draws; none, for a sound fit."""
        return diagnostics.sampling_problems(self)

    def predict(
        self,
        data: Any = None,
        *,
        subjects: str = "known",
        kind: str = "mean",
        prob: float = 0.95,
        seed: int | None = None,
    ) -> pd.DataFrame:
        """Predict each row of a table.

        Parameters
        ----------
        data : DataFrame, optional
            By default the model's own table. It needs no answers.
        subjects : {"known", "typical", "new"}
            Use each subject's own effects (an id that the fit hasn't seen counts as new); no effects;
            or fresh ones from the population, one set for each id. Other groups are treated alike.
        kind : {"mean", "answer", "values"}
            The expected answer, which for a choice is the probability of A; a single noisy answer;
            or the model's inner quantities, such as each option's subjective value and equivalent.
        prob : float
            The probability in each interval.
        seed : int, optional
            For new subjects and noisy answers. By default the fit's.

        Returns
        -------
        pandas.DataFrame
            On the input's index: ``mean``, ``sd``, ``lower`` and ``upper``, or for ``"values"`` those
            of each quantity. A row with gaps gets gaps.
        """
        return prediction.predict(
            self, data, subjects, kind, prob, self.settings.seed if seed is None else seed
        )

    def r2(self, *, prob: float = 0.95) -> pd.Series:
        """Give the Bayesian R-squared: its ``mean``, ``sd``, ``lower`` and ``upper``.

        Each draw's value is the variance of the fitted means, over that plus the residuals' variance.
        """
        return pd.Series(describe(prediction.r_squared(self), prob), name="r2", dtype=float)

    def marginal_effects(self, *, discrete: bool = True, prob: float = 0.95) -> pd.DataFrame:
        """Average each predictor's effect on the expected answer; see `Regression.marginal_effects`."""
        return self.model.marginal_effects(self.draws, discrete=discrete, prob=prob)

    def log_likelihood(self) -> xr.DataArray:
        """Compute the log-likelihood of every row used under every draw. `loo` needs far less memory."""
        return prediction.log_likelihood(self)

    def to_arviz(self) -> xr.DataTree:
        """Return ``idata`` with the groups ``log_likelihood`` and ``posterior_predictive`` added."""
        predictive = prediction.predictive_dataset(self, self.settings.seed)
        added = {"log_likelihood": self.log_likelihood().to_dataset(), "posterior_predictive": predictive}
        return xr.DataTree.from_dict(self.idata.to_dict() | added)

    def loo(
        self,
        *,
        refit: bool = False,
        executor: Executor | None = None,
        store: str | os.PathLike[str] | None = None,
    ) -> scores.Score:
        """Estimate how well the model predicts a row that it hasn't seen, by Pareto-smoothed LOO.

        Parameters
        ----------
        refit : bool
            Fit again without each row whose Pareto k is too high, in place of warning about it.
        executor, store
            As in `sweep`.

        Returns
        -------
        Score
            With ``elpd``, ``se``, ``p``, ``pointwise`` and ``pareto_k``, for the response as the
            formula writes it.
        """
        return scores.loo(self, refit, batch.Runner(executor, store, progressbar=self.settings.progressbar))

    def waic(self) -> scores.Score:
        """Compute WAIC, on the scale of `loo`."""
        return scores.waic(self)

    def sensitivity(self) -> pd.DataFrame:
        """Check by power scaling, without a refit, whether the estimates lean on the priors.

        Returns
        -------
        pandas.DataFrame
            For each parameter, its sensitivity to the top-level ``prior`` and to the ``likelihood``
            (0.05 and above counts), and a ``verdict`` in words.
        """
        return sensitivity.power_scale(self)

    def hypothesis(self, text: str, *, rope: hypotheses.Rope | None = None) -> hypotheses.Hypothesis:
        """Give the posterior probability of a statement.

        Parameters
        ----------
        text : str
            Such as ``"gamma_female < 0"`` or ``"exp(Intercept) > 1"``. A partially pooled parameter's name
            means its ``_typical`` value, and ``gamma[7]`` is subject 7's. A regression's terms are written
            as in the summary: ``"I(age ** 2) < 0"``. A bare quantity is tested against 0.
        rope : (float, float), optional
            A region of practical equivalence for the quantity, to get the mass below, inside and above it.
        """
        return hypotheses.of_fit(self, text, rope)

    def contrast(
        self, name: str, a: Mapping[str, Any], b: Mapping[str, Any], *, rope: hypotheses.Rope | None = None
    ) -> hypotheses.Hypothesis:
        """Compare two conditions on the natural scale: ``fit.contrast("lambda", {"cond": 1}, {"cond": 0})``.

        Parameters
        ----------
        name : str
            A decision model's parameter, for the median subject at the means of other covariates; or
            any model's response, averaged over the rows used.
        a, b : dict
            The value of each covariate in the two conditions. The result is ``a`` less ``b``.
        rope : (float, float), optional
        """
        return hypotheses.contrast(self, name, a, b, rope)

    def difference(
        self, other: "Fit", quantity: str, *, rope: hypotheses.Rope | None = None
    ) -> hypotheses.Hypothesis:
        """Subtract from a parameter, or an expression, its value in a fit to separate data."""
        return hypotheses.difference(self, other, quantity, rope)

    def discount_factor(
        self, delay: float, *, by: str | None = None, at: Mapping[str, Any] | None = None, prob: float = 0.95
    ) -> pd.DataFrame:
        """Estimate D(delay), the delay being in the unit of the data.

        Parameters
        ----------
        delay : float
        by : {"typical", "subject"}, optional
            For the median subject, or for each. By default the former, if the model has one.
        at : dict, optional
            The typical subject's covariates. By default their means.
        prob : float

        Returns
        -------
        pandas.DataFrame
            ``mean``, ``sd``, ``lower`` and ``upper``, in one row or one for each subject.
        """
        return self._derive(lambda values: self.preferences.discount_factor(delay, values), by, at, prob)

    def half_life(
        self, *, by: str | None = None, at: Mapping[str, Any] | None = None, prob: float = 0.95
    ) -> pd.DataFrame:
        """Estimate the delay at which the discount factor falls to a half. See `discount_factor`."""
        return self._derive(self.preferences.half_life, by, at, prob)

    def equivalent(
        self, option: str, *, by: str | None = None, at: Mapping[str, Any] | None = None, prob: float = 0.95
    ) -> pd.DataFrame:
        """Estimate the certainty or present equivalent of ``"lottery(100, 0.1)"`` or ``"payment(9, 30)"``.

        The other arguments are those of `discount_factor`.
        """
        return self._derive(lambda values: self.preferences.equivalent(option, values)[0], by, at, prob)

    def risk_premium(
        self, lottery: str, *, by: str | None = None, at: Mapping[str, Any] | None = None, prob: float = 0.95
    ) -> pd.DataFrame:
        """Estimate a lottery's expected value less its certainty equivalent. See `equivalent`."""
        return self._derive(lambda values: self.preferences.risk_premium(lottery, values), by, at, prob)

    def share(self, condition: str, *, prob: float = 0.95) -> pd.Series:
        """Estimate the share of the subjects who meet a condition: ``"beta < 1"`` for the present-biased."""
        return pd.Series(
            describe(self.preferences.share(condition, self.draws), prob), name=condition, dtype=float
        )

    def plot(self, kind: str | None = None, **options: Any) -> Any:
        """Draw the natural overview of the fit, or the plot that ``kind`` names."""
        from prefbayes.display import plots

        return plots.plot_fit(self, kind, **options)

    def report(self, path: str | os.PathLike[str]) -> None:
        """Write one self-contained HTML page: methods, estimates, diagnostics, notes and plots."""
        from prefbayes.display import html

        html.write_report(self, path)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the fit, with the columns that it used, to one netCDF file that `load` and ArviZ read."""
        storage.write(storage.fit_tree(self), path)

    @property
    def preferences(self) -> Any:
        """A decision model's curves and equivalents, as functions of its parameters."""
        if not hasattr(self.model, "preferences"):
            raise ValueError("This is for decision models, such as pb.RDU and pb.Discounting.")
        return self.model.preferences

    def _derive(
        self, quantity: Callable[[Any], np.ndarray], by: str | None, at: Mapping[str, Any] | None, prob: float
    ) -> pd.DataFrame:
        values, people = self.preferences.people(self.draws, by, at)
        return pd.DataFrame(describe(quantity(values), prob), index=people)
