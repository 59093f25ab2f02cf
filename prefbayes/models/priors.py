"""Priors: read from the user, checked, cut to a parameter's support, and declared in PyMC."""

import inspect
import math
from collections.abc import Callable, Iterable, Mapping
from dataclasses import asdict, dataclass, replace
from types import SimpleNamespace
from typing import Any

import numpy as np
import pandas as pd
import pymc as pm
import pytensor
import pytensor.tensor as pt
from pymc.distributions import continuous, transforms
from pymc.pytensorf import constant_fold

from prefbayes.graphs import Tensor, draw_forward, evaluate
from prefbayes.messages import listing, unknown
from prefbayes.results.posterior import stored_name
from prefbayes.theory.supports import POSITIVE, REAL, UNIT, Support

type Numbers = float | tuple[float, ...]

_FAMILIES = {
    name: getattr(pm, name)
    for name in continuous.__all__
    if name not in ("Interpolated", "Pareto", "PolyaGamma", "VonMises", "Wald")
}
_TRANSFORMS = {POSITIVE: transforms.log, UNIT: transforms.logodds}
_LOCATIONS, _SCALES = ("mu", "loc"), ("sigma", "b", "scale", "s")
_OTHER_SPELLINGS = {
    **dict.fromkeys(["sd", "std", "scale"], _SCALES),
    **dict.fromkeys(["mean", "loc"], _LOCATIONS),
    "df": ("nu",),
}


@dataclass(frozen=True)
class Distribution:
    """An immutable copy of a `Prior`: a PyMC distribution's name and its constants."""

    name: str
    args: Mapping[str, Numbers]

    def __str__(self) -> str:
        return f"{self.name}({', '.join(f'{key}={_show(value)}' for key, value in self.args.items())})"

    @property
    def is_flat(self) -> bool:
        """Whether it is improper, so that nothing can be drawn from it."""
        return self.name in ("Flat", "HalfFlat")

    @property
    def bounds(self) -> tuple[Any, Any]:
        """The ends of its own support."""
        family = _FAMILIES[self.name]
        if issubclass(family, continuous.BoundedContinuous):
            lower, upper = (-math.inf, math.inf) if self.name == "TruncatedNormal" else (0, 1)
            return self.args.get("lower", lower), self.args.get("upper", upper)
        # PyMC's class tree doesn't place the two that it builds from other distributions.
        if issubclass(family, continuous.UnitContinuous) or self.name == "LogitNormal":
            return 0, 1
        is_positive = issubclass(family, continuous.PositiveContinuous) or self.name == "ChiSquared"
        return 0 if is_positive else -math.inf, math.inf

    def widened(self, factor: float) -> "Distribution | None":
        """Multiply the spread by a factor, if its arguments can say that."""
        # These arguments count observations, so the spread goes as their inverse square root.
        counts = {"alpha", "beta"} if self.name in ("Beta", "Gamma", "InverseGamma") else {"tau"}
        if counts <= self.args.keys():
            scaled = {key: _numbers(np.divide(self.args[key], factor**2)) for key in counts}
            return Distribution(self.name, {**self.args, **scaled})
        spreads = ("beta",) if self.name in ("Cauchy", "HalfCauchy") else _SCALES
        key = next((key for key in spreads if key in self.args), "")
        if self.name == "Exponential" and "lam" in self.args:
            key, factor = "lam", 1 / factor
        if key not in self.args or self.name in ("Beta", "Kumaraswamy"):
            return None
        return Distribution(self.name, {**self.args, key: _numbers(np.multiply(self.args[key], factor))})


def distribution(name: str, **args: Any) -> Distribution:
    """Write a default prior."""
    return Distribution(name, {key: _numbers(value) for key, value in args.items()})


@dataclass(frozen=True)
class Slot:
    """A top-level quantity and its prior.

    Attributes
    ----------
    name
        The key in ``priors=``, and the quantity's name in the posterior.
    prior
        A distribution, or the value at which the quantity is fixed.
    support
        Where the quantity lives. The prior is cut to it.
    scale
        In words, the scale that the prior is on.
    default
        Whether we chose the prior, rather than the user.
    """

    name: str
    prior: Distribution | Numbers
    support: Support = REAL
    scale: str = "natural"
    default: bool = True

    @property
    def is_fixed(self) -> bool:
        """Whether a value stands in place of a distribution."""
        return not isinstance(self.prior, Distribution)

    @property
    def is_cut(self) -> bool:
        """Whether the support removes part of the distribution."""
        if not isinstance(self.prior, Distribution):
            return False
        lower, upper = self.prior.bounds
        return bool(np.min(lower) < self.support.lower or np.max(upper) > self.support.upper)

    def describe(self) -> str:
        """Write the prior as it acts."""
        if not isinstance(self.prior, Distribution):
            return f"fixed at {_show(self.prior)}"
        cut = f" cut to ({self.support.lower:g}, {self.support.upper:g})" if self.is_cut else ""
        return f"{self.prior}{cut}"


def read_priors(given: Mapping[str, Any] | None) -> dict[str, Distribution | Numbers]:
    """Check the user's priors, and copy them so that later changes to a `Prior` can't reach a model."""
    if given is not None and not isinstance(given, Mapping):
        raise ValueError("priors= takes a dict, as in {'gamma': pb.Prior('Normal', mu=1, sigma=0.5)}.")
    return {key: _read(key, prior) for key, prior in (given or {}).items()}


def in_subject_order(given: Any, ids: pd.Index) -> Any:
    """Put each Series among some priors, be it fixed values or a constant, in the order of the ids."""

    def ordered(key: str, values: Any) -> Any:
        if not isinstance(values, pd.Series):
            return values
        if len(absent := ids.difference(values.index, sort=False)):
            raise ValueError(
                f"The prior of {key} has a value for each subject, but none for {listing(absent)}."
            )
        return values.reindex(ids).to_numpy()

    return map_constants(given, ordered) if isinstance(given, Mapping) else given


def with_subject_ids(given: Mapping[str, Distribution | Numbers], ids: pd.Index) -> dict[str, Any]:
    """Label each subject's values with the ids, so that they follow their subjects into another table."""

    def labelled(_: str, values: Any) -> Any:
        return pd.Series(values, ids) if isinstance(values, tuple) and len(values) == len(ids) else values

    return map_constants(given, labelled)


def map_constants(given: Mapping[str, Any], change: Callable[[str, Any], Any]) -> dict[str, Any]:
    """Change the fixed values and the distributions' constants, for `read_priors` to check."""

    def changed(key: str, prior: Any) -> Any:
        if isinstance(prior, pd.Series) or not (hasattr(prior, "name") and hasattr(prior, "args")):
            return change(key, prior)
        args = {arg: change(key, value) for arg, value in prior.args.items()}
        if all(args[arg] is value for arg, value in prior.args.items()):
            return prior
        return SimpleNamespace(name=prior.name, args=args, dist=getattr(prior, "dist", None))

    return {key: changed(key, prior) for key, prior in given.items()}


def resolve(
    defaults: Iterable[Slot], given: Mapping[str, Distribution | Numbers], also_known: Iterable[str] = ()
) -> dict[str, Slot]:
    """Put the user's priors in their slots. ``also_known`` names other keys that an error may suggest."""
    slots = {slot.name: slot for slot in defaults}
    for key, prior in given.items():
        if key not in slots:
            raise unknown("prior", key, [*slots, *also_known])
        slots[key] = slot = replace(slots[key], prior=prior, default=False)
        lower, upper = slot.support.lower, slot.support.upper
        if isinstance(prior, Distribution):
            inside = np.max(prior.bounds[0]) < upper and np.min(prior.bounds[1]) > lower
        else:
            inside = np.min(prior) >= lower and np.max(prior) <= upper
        if not inside:
            uncut = replace(slot, support=REAL).describe()
            raise ValueError(f"{key} lies in ({lower:g}, {upper:g}), so it can't be {uncut}.")
    return slots


def declare(slot: Slot, name: str | None = None, **shape: Any) -> Tensor:
    """Add a slot's variable to the current PyMC model. ``dims=`` or ``shape=`` make it a vector.

    Its constants are shared variables, so that changing them compiles nothing.
    """
    if not isinstance(slot.prior, Distribution):
        return pytensor.shared(np.asarray(slot.prior, dtype=float))
    name, (lower, upper) = name or stored_name(slot.name), (slot.support.lower, slot.support.upper)
    if slot.prior.is_flat:
        support = POSITIVE if slot.prior.name == "HalfFlat" and slot.support == REAL else slot.support
        if support.upper < math.inf:
            return pm.Uniform(name, lower, upper, **shape)
        if support.lower in (-math.inf, 0):
            return (pm.Flat if support == REAL else pm.HalfFlat)(name, **shape)
        above = transforms.Interval(lower, None)
        return _started(pm.Flat(name, default_transform=above, **shape), lower + 1)
    family, args = _constants(slot)
    if issubclass(family, continuous.BoundedContinuous):
        return family(name, **args, **shape)
    support = Support(max(lower, slot.prior.bounds[0]), min(upper, slot.prior.bounds[1]))
    link = {"default_transform": _TRANSFORMS[support]} if support in _TRANSFORMS else {}
    if not slot.is_cut:
        return family(name, **args, **link, **shape)
    ends = {key: end for key, end in asdict(support).items() if math.isfinite(end)}
    variable = pm.Truncated(name, family.dist(**args), **ends, **link, **shape)
    # PyMC starts a cut prior on its boundary, or 1 beyond it whatever its scale.
    return variable if slot.default else _started(variable, _link_mode(slot, support))


def _started(variable: Tensor, value: Any) -> Tensor:
    """Set where the sampler starts a variable of the current model."""
    (shape,) = constant_fold([variable.shape], raise_not_constant=False)
    pm.modelcontext(None).set_initval(variable, np.full(evaluate(shape)[0], value))
    return variable


def _link_mode(slot: Slot, support: Support) -> np.ndarray:
    """Find on a grid the value at which a prior is densest on the link scale."""
    grid = evaluate(support.from_link(pt.constant(np.linspace(-25, 25, 201))))[0]
    masses = log_density(slot, grid[:, None]) + np.log(np.gradient(grid))[:, None]
    return grid[np.nanargmax(masses, axis=0)].squeeze()


def draw(slot: Slot, size: int, seed: int) -> np.ndarray:
    """Draw from a slot's proper prior."""
    assert isinstance(slot.prior, Distribution)
    with pm.Model(model=None):
        variable = declare(slot, shape=(size, *np.broadcast_shapes(*map(np.shape, slot.prior.args.values()))))
    return draw_forward([variable], (), seed)[0]


def log_density(slot: Slot, values: np.ndarray) -> np.ndarray:
    """Evaluate a free slot's log prior, up to a constant, at values inside its support."""
    family, args = _constants(slot)
    return evaluate(pm.logp(family.dist(**args), values))[0]


def _constants(slot: Slot) -> tuple[Any, dict[str, Tensor]]:
    assert isinstance(slot.prior, Distribution)
    family, args = _FAMILIES[slot.prior.name], dict[str, Any](slot.prior.args)
    if issubclass(family, continuous.BoundedContinuous):
        lower, upper = slot.prior.bounds
        ends = {
            "lower": np.maximum(lower, slot.support.lower),
            "upper": np.minimum(upper, slot.support.upper),
        }
        args = {key: value for key, value in (args | ends).items() if np.isfinite(value).all()}
    return family, {key: pytensor.shared(np.asarray(value, dtype=float)) for key, value in args.items()}


def _read(key: str, prior: Any) -> Distribution | Numbers:
    if isinstance(prior, Distribution):
        return prior
    if not (hasattr(prior, "name") and hasattr(prior, "args")):
        return _finite(prior, f"The prior of {key} must be a pb.Prior, or a number that fixes it")
    if getattr(prior, "dist", None) is not None:
        raise ValueError(
            f"The prior of {key} has dist=, which a saved fit couldn't hold. Name a distribution."
        )
    return checked(key, prior.name, prior.args)


def checked(key: str, name: str, args: Mapping[str, Any]) -> Distribution:
    """Make the distribution of a prior, refusing unknown names and impossible constants."""
    if name not in _FAMILIES:
        raise unknown(f"distribution in the prior of {key}:", name, _FAMILIES)
    signature = inspect.signature(_FAMILIES[name].dist).parameters.values()
    accepted = [
        parameter.name
        for parameter in signature
        if parameter.kind < parameter.VAR_POSITIONAL or parameter.kind == parameter.KEYWORD_ONLY
    ]
    for arg in args.keys() - accepted:
        if near := [other for other in _OTHER_SPELLINGS.get(arg, ()) if other in accepted]:
            raise ValueError(
                f"{name}, the prior of {key}, has no argument {arg!r}. Did you mean {near[0]!r}?"
            )
        raise unknown(f"argument of {name}, the prior of {key}:", arg, accepted)
    open_ends = {"lower": -math.inf, "upper": math.inf} if name == "TruncatedNormal" else {}
    prior = Distribution(name, {
        arg: _finite(value, f"{arg} in the prior of {key} must be a number")
        for arg, value in args.items() if not (arg in open_ends and np.all(value == open_ends[arg]))
    })  # fmt: skip
    try:
        variable = _FAMILIES[name].dist(**{arg: np.asarray(value) for arg, value in prior.args.items()})
        evaluate(pm.logp(variable, pt.zeros(())))
    except (TypeError, ValueError) as error:
        cause = str(error).splitlines()[0]
        raise ValueError(
            f"The prior of {key}, {prior}, is not valid: {cause} (it takes {listing(accepted)})."
        ) from None
    return prior


def _finite(value: Any, demand: str) -> Numbers:
    array = np.asarray(value)
    if array.dtype.kind not in "iuf" or array.ndim > 1 or not array.size or not np.isfinite(array).all():
        raise ValueError(f"{demand}; got {value!r}.")
    return _numbers(array)


def _numbers(value: Any) -> Numbers:
    return float(value) if np.ndim(value) == 0 else tuple(map(float, value))


def _show(value: Numbers) -> str:
    return f"[{listing(float(f'{v:.4g}') for v in value)}]" if isinstance(value, tuple) else f"{value:.4g}"
