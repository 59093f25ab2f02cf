"""What every model is: an immutable statement about a table, which can be printed, fitted and simulated."""

import threading
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from functools import cached_property
from types import MappingProxyType
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
import pymc as pm
import xarray as xr

from prefbayes import limits
from prefbayes.display import text
from prefbayes.graphs import draw_forward, evaluate_draws
from prefbayes.messages import listing, quiet, unknown, warn
from prefbayes.models import priors as prior_specs
from prefbayes.models.priors import Distribution, Slot
from prefbayes.results import prediction, rows, storage
from prefbayes.results.fit import Fit
from prefbayes.results.posterior import Draws, stored_name, to_dataset
from prefbayes.sampling import nuts
from prefbayes.sampling.settings import Sample, Settings, available_cores, settle

LIKELIHOOD = "log likelihood"
"""The name of a `pm.Potential` that is the likelihood. Any other potential is part of the prior."""

# A PyMC model keeps its random generators in its graph, which threads that share the model also share.
_DRAWING = threading.Lock()


class Model(ABC):
    """The base of every model class.

    A subclass's constructor checks its input and calls this one with the attributes below, which
    can't be set again. It then implements the abstract methods; fitting, prediction, comparison,
    sweeps, recovery and saving all come from those.

    Attributes
    ----------
    formula : str
    options : Mapping
        The constructor's keyword arguments, with ``priors`` as `read_priors` returns them.
    source : DataFrame
        The user's table as it was given. `replace` may need columns that this model doesn't.
    table : DataFrame
        Every row of the columns that the model uses.
    used : ndarray of bool
        The rows of ``table`` that are complete.
    predictors : tuple of str
        The columns that a prediction needs.
    factors : tuple of str
        The predictors that only name subjects or groups.
    subject : str or None
        The factor that names subjects.
    priors : Mapping of str to Slot
        Every top-level quantity. Each free one is in the posterior under the same name.
    outcome : Outcome
    notes : tuple of str
        What the user should know of this model and design. They are printed with it.
    inner : Model or None
        The model that this one is built on, which it takes in place of a table.
    """

    methods: ClassVar[tuple[str, ...]] = ("nuts",)

    formula: str
    options: Mapping[str, Any]
    source: Any
    table: pd.DataFrame
    used: np.ndarray
    predictors: tuple[str, ...]
    factors: tuple[str, ...] = ()
    subject: str | None = None
    priors: Mapping[str, Slot]
    outcome: rows.Outcome
    notes: tuple[str, ...] = ()
    inner: "Model | None" = None

    def __init__(
        self, *, source: Any, options: Mapping[str, Any], priors: Mapping[str, Slot], **attributes: Any
    ) -> None:
        # Copy-on-write makes a shallow copy both cheap and safe from the user's later edits.
        source = source.copy(deep=False) if isinstance(source, pd.DataFrame) else source
        vars(self).update(
            attributes,
            source=source,
            options=MappingProxyType(dict(options)),
            priors=MappingProxyType(dict(priors)),
        )

    def __setattr__(self, name: str, value: object) -> None:
        raise AttributeError(f"A model can't be changed. Make another with .replace({name}=...).")

    def __reduce__(self) -> tuple[Any, ...]:
        """Send a worker process the recipe, which is much smaller than the graphs."""
        return remake, (type(self), self.formula, self.table, dict(self.options))

    def __repr__(self) -> str:
        return text.model_text(self)

    def _repr_html_(self) -> str:
        from prefbayes.display import html

        return html.model_html(self)

    # What a subclass provides

    @abstractmethod
    def _build(self) -> pm.Model:
        """Make a ``pm.Model(model=None)`` whose likelihood is observed, or the potential `LIKELIHOOD`."""

    @abstractmethod
    def response(self, draws: Draws, frame: pd.DataFrame, groups: rows.Groups) -> rows.Response:
        """Give the distribution of the answers to complete rows, under each draw."""

    @abstractmethod
    def answer_columns(self, sampled: np.ndarray) -> dict[str, Any]:
        """Write one sampled answer for each row used into the columns and coding of the user's table."""

    @property
    @abstractmethod
    def reported(self) -> tuple[str, ...]:
        """The population-level quantities that a summary shows, in order."""

    @abstractmethod
    def equations(self) -> list[tuple[str, str]]:
        """State the model, as pairs of plain text and LaTeX. Users' names stand in the text only."""

    # What a subclass may override

    @property
    def title(self) -> str:
        """The model's name in a heading."""
        return type(self).__name__

    @property
    def citations(self) -> tuple[str, ...]:
        """The sources that a methods section should cite for this model."""
        return ()

    @property
    def effects(self) -> Sequence[nuts.Effect]:
        """The free variables with one entry per subject or group."""
        return ()

    @property
    def coords(self) -> Mapping[str, pd.Index]:
        """The labels along each dimension of the posterior."""
        return {dim: pd.Index(labels) for dim, labels in self.pymc.coords.items() if labels is not None}

    @property
    def dims(self) -> Mapping[str, Sequence[str]]:
        """The dimensions of each quantity that has any."""
        return {self._true_name(name): dims for name, dims in self.pymc.named_vars_to_dims.items()}

    @property
    def by_subject(self) -> tuple[tuple[str, ...], pd.Index]:
        """The quantities that `Fit.subjects` shows, and the ids along their one dimension."""
        return (), pd.Index([])

    def quantities(self, free: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
        """Turn (chain, draw, ...) arrays of the free variables into the posterior's named quantities."""
        model, standardised = self.pymc, {effect.name for effect in self.effects if effect.sd}
        derived = evaluate_draws(model.deterministics, {rv: free[rv.name] for rv in model.free_RVs})
        values = {**free, **{d.name: value for d, value in zip(model.deterministics, derived, strict=True)}}
        return {self._true_name(name): value for name, value in values.items() if name not in standardised}

    def complete(self, frame: pd.DataFrame) -> np.ndarray:
        """Mark the rows that have all that a prediction needs."""
        return frame[list(self.predictors)].notna().to_numpy(dtype=bool).all(axis=1)

    def findings(self, fit: Fit) -> list[str]:
        """Give further paragraphs to print under a fit's estimates."""
        return []

    def marginal_effects(self, draws: Draws, *, discrete: bool = True, prob: float = 0.95) -> pd.DataFrame:
        """Tabulate each predictor's average effect on the expected answer."""
        raise ValueError(f"Marginal effects are for a Regression, and this model is a {type(self).__name__}.")

    def for_method(self, method: str) -> Self:
        """Return the model that a sampling method fits, whose default priors may differ."""
        return self

    def sample(self, settings: Settings) -> Sample:
        """Draw the free variables."""
        model = self.pymc
        prior_terms = [potential for potential in model.potentials if potential.name != LIKELIHOOD]
        if not settings.prior_only:
            return nuts.sample(model, model.logp(), self.effects, settings)
        if flat := [name for name, slot in self.priors.items() if _is_improper(slot)]:
            raise ValueError(
                f"Nothing can be drawn from the flat priors of {listing(flat)}. "
                "Give them proper priors or values."
            )
        if prior_terms:
            return nuts.sample(model, model.logp([*model.free_RVs, *prior_terms]), self.effects, settings)
        with _DRAWING:
            values = draw_forward(model.free_RVs, (settings.chains, settings.draws), settings.seed)
        return Sample({rv.name: value for rv, value in zip(model.free_RVs, values, strict=True)})

    def displaced_priors(self, key: str) -> set[str]:
        """Name the keys of ``priors=`` that a new prior under this key replaces."""
        stem = key.removesuffix("_centered")
        return {stem, f"{stem}_centered"}

    def carried_priors(self) -> dict[str, Any]:
        """Give the user's priors as `replace` hands them on, perhaps to another table."""
        return dict(self.options["priors"])

    def at(self, draws: Draws, name: str, setting: Mapping[str, Any]) -> np.ndarray:
        """Give the draws of what a contrast compares: the mean answer, were every row given this setting."""
        if name != self.outcome.label and name not in self.outcome.columns:
            raise unknown("quantity for a contrast", name, [self.outcome.label])
        return prediction.average_answer(self, draws, setting)

    def further_log_likelihood(self, draws: Draws) -> np.ndarray | float:
        """Give the log-likelihood of any data beyond the rows' answers."""
        return 0.0

    # The same for every model

    @cached_property
    def pymc(self) -> pm.Model:
        """The PyMC model."""
        return self._build()

    @cached_property
    def data(self) -> pd.DataFrame:
        """The rows and columns that the model uses, on the user's index."""
        return self.table[self.used]

    @property
    def has_answers(self) -> bool:
        """False for a design whose answer column is still empty."""
        return not np.isnan(self.outcome.answers).all()

    def prior_table(self) -> pd.DataFrame:
        """List every top-level prior, with the scale that it is on and who chose it.

        Returns
        -------
        pandas.DataFrame
            Indexed by the keys of ``priors=``, with columns ``prior``, ``scale`` and ``source``.
        """
        lines = {
            s.name: (s.describe(), s.scale, "default" if s.default else "user") for s in self.priors.values()
        }
        return pd.DataFrame.from_dict(lines, orient="index", columns=["prior", "scale", "source"])

    def replace(self, **changes: Any) -> Self:
        """Make a model like this one, with some arguments changed.

        Parameters
        ----------
        **changes
            ``formula``, ``data`` or any keyword of the constructor. ``priors`` adds to the priors
            already given, and None for a key restores its default.
        """
        arguments = {"formula": self.formula, "data": self.source, **self.options}
        for name in changes.keys() - arguments.keys():
            raise unknown(f"argument of {type(self).__name__}", name, arguments)
        priors = self.carried_priors() if changes.get("priors", {}) is not None else {}
        given = changes.get("priors") or {}
        for key in given:
            for displaced in self.displaced_priors(key):
                priors.pop(displaced, None)
        priors |= {key: prior for key, prior in given.items() if prior is not None}
        arguments |= {**changes, "priors": priors}
        make: Any = type(self)
        return make(arguments.pop("formula"), arguments.pop("data"), **arguments)

    def on(self, frame: pd.DataFrame) -> Self:
        """Make the same model for other rows, keeping the priors that were scaled to these."""
        with quiet():
            model = self.replace(data=frame)
            kept = {name: slot.prior for name, slot in self.priors.items() if name in model.priors}
            return model.replace(priors=kept)

    def fit(
        self,
        *,
        seed: int | None = None,
        draws: int = 1000,
        tune: int = 1000,
        chains: int = 4,
        cores: int | None = None,
        method: str = "nuts",
        prior_only: bool = False,
        progressbar: bool = True,
        **options: Any,
    ) -> Fit:
        """Sample the posterior, and warn if the result can't be trusted.

        Parameters
        ----------
        seed : int, optional
            Reproduces the fit on any number of cores. The one chosen is in ``fit.settings``.
        draws, tune, chains : int
            Kept and warm-up iterations of each chain, and the number of chains.
        cores : int, optional
            How many chains run at once. By default, as many as the machine allows.
        method : str
            ``"nuts"``; some regressions also have ``"gibbs"`` or ``"metropolis"``.
        prior_only : bool
            Ignore the answers, and draw from the prior.
        progressbar : bool
        **options
            For NUTS, ``target_accept`` (by default chosen in warm-up), ``max_treedepth`` (10)
            and ``thin``, the iterations run for each draw kept (1, or up to 6 if the chains mix slowly).
            For Gibbs, ``thin``. For Metropolis, ``tau``.
        """
        settings = self.settings(
            seed=seed,
            draws=draws,
            tune=tune,
            chains=chains,
            cores=cores,
            method=method,
            prior_only=prior_only,
            progressbar=progressbar,
            **options,
        )
        fit = self.run(settings)
        if problems := fit.sampling_problems():
            warn(" ".join(["Don't trust this fit yet.", *problems]))
        return fit

    def settings(self, *, seed: int | None = None, cores: int | None = None, **arguments: Any) -> Settings:
        """Check the arguments of `fit`, and settle the seed and the cores."""
        named = {
            key: arguments.pop(key)
            for key in arguments.keys() & Settings.__dataclass_fields__.keys() - {"options"}
        }
        settings = Settings(
            settle(seed), cores=available_cores() if cores is None else cores, options=arguments, **named
        )
        if settings.method not in self.methods:
            raise unknown(f"method for this {type(self).__name__}", settings.method, self.methods)
        return settings

    def run(self, settings: Settings) -> Fit:
        """Fit with checked settings, leaving any warning to the caller."""
        if not (settings.prior_only or self.has_answers):
            raise ValueError(
                f"{self.outcome.label!r} has no answers. "
                "A design alone can be simulated, or given to pb.recover."
            )
        model = self.for_method(settings.method)
        if all(slot.is_fixed for slot in model.priors.values()) and not model.effects:
            raise ValueError("Every parameter is fixed, so there is nothing to estimate. Use .simulate().")
        model.require_room(settings)
        return model._fit(settings)

    def result(self, idata: xr.DataTree, settings: Settings, versions: Mapping[str, str]) -> Fit:
        """Join draws to this model."""
        return Fit(self, idata, settings, versions)

    def prior_predictive(self, draws: int = 500, *, seed: int | None = None) -> xr.DataTree:
        """Draw parameters from the prior, and answers from each draw.

        Returns
        -------
        xarray.DataTree
            With ArviZ's groups ``prior``, ``prior_predictive`` and ``observed_data``.
        """
        settings = Settings(settle(seed), draws, chains=1, prior_only=True, progressbar=False)
        self.require_room(settings)
        fit = self._fit(settings)
        groups = {"prior": fit.idata["posterior"], "observed_data": fit.idata["observed_data"]}
        return xr.DataTree.from_dict(
            groups | {"prior_predictive": prediction.predictive_dataset(fit, fit.settings.seed)}
        )

    def simulate(self, values: Mapping[str, Any] | None = None, *, seed: int | None = None) -> pd.DataFrame:
        """Simulate one set of answers to this design.

        Parameters
        ----------
        values : dict, optional
            True values, keyed as priors are. Whatever is not given is drawn from its prior.
        seed : int, optional

        Returns
        -------
        pandas.DataFrame
            The rows used, with simulated answers in the user's own columns and coding.
        """
        return self.fixed_at(values).simulate_with_truth(settle(seed))[0]

    def fixed_at(self, values: Mapping[str, Any] | None) -> Self:
        """Make the model in which some quantities have known values."""
        if isinstance(values, pd.Series):
            values = values.to_dict()
        if values is not None and not isinstance(values, Mapping):
            raise ValueError(
                "values= takes a dict of true values, or a Series such as fit.summary()['mean']."
            )
        with quiet():
            return self.replace(priors=self.as_fixed(values)) if values else self

    def simulate_with_truth(self, seed: int) -> tuple[pd.DataFrame, dict[str, np.ndarray]]:
        """Simulate answers from the prior, and also return every quantity that made them."""
        fit = self._fit(Settings(seed, draws=4, tune=300, chains=1, prior_only=True, progressbar=False))
        truth = {name: drawn[-1:] for name, drawn in fit.draws.items()}
        answers = self.answer_columns(prediction.sample_answers(self, truth, seed)[0])
        base = self.source[self.used] if isinstance(self.source, pd.DataFrame) else self.data
        return base.assign(**answers), {name: value[0] for name, value in truth.items()}

    def as_fixed(self, values: Mapping[str, Any]) -> Mapping[str, Any]:
        """Turn true values for a simulation into fixed priors."""
        return values

    def prior_draws(self, seed: int, size: int = 4000) -> dict[str, np.ndarray]:
        """Draw from each proper top-level prior on its own."""
        proper = [
            s for s in self.priors.values() if isinstance(s.prior, Distribution) and not s.prior.is_flat
        ]
        return {slot.name: prior_specs.draw(slot, size, seed + i) for i, slot in enumerate(proper)}

    def log_prior(self, name: str, values: np.ndarray) -> np.ndarray:
        """Evaluate a top-level prior, up to a constant, at values of the quantity that it was set on."""
        return prior_specs.log_density(self.priors[name], values)

    def _fit(self, settings: Settings) -> Fit:
        sample = self.sample(settings)
        values = self.quantities(sample.values) if sample.values else {}
        groups = {
            "posterior": to_dataset(values, self.dims, self.coords),
            "observed_data": prediction.observed_dataset(self),
        }
        if sample.stats:
            groups["sample_stats"] = to_dataset(sample.stats, {}, {})
        return self.result(xr.DataTree.from_dict(groups), settings, storage.versions())

    def require_room(self, settings: Settings, fits: int = 1) -> None:
        """Refuse fits whose draws would not fit in memory. Making them takes about twice what is kept."""
        sizes = [
            int(np.prod([len(self.coords.get(dim, [0])) for dim in dims])) for dims in self.dims.values()
        ]
        kept = 8 * (len(self.priors) + sum(sizes)) * settings.chains * settings.draws
        limits.require(
            (fits + 1) * kept, limits.DRAWS_BYTES, "bytes of draws", "Ask for fewer draws or chains."
        )

    def _true_name(self, stored: str) -> str:
        return {stored_name(name): name for name in ("chain", "draw")}.get(stored, stored.replace("÷", "/"))


def _is_improper(slot: Slot) -> bool:
    return isinstance(slot.prior, Distribution) and slot.prior.is_flat and slot.support.upper == np.inf


def remake(kind: Any, formula: str, data: Any, options: Mapping[str, Any]) -> Model:
    """Make a model again from its recipe, without repeating its warnings."""
    with quiet():
        return kind(formula, data, **options)
