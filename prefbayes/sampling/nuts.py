"""NUTS for any PyMC model: a few short rounds that learn good coordinates, then the run itself."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from pymc.initial_point import make_initial_point_expression
from pymc.logprob.transforms import LogTransform
from pymc.pytensorf import rvs_in_graph
from tqdm import tqdm

from prefbayes.graphs import Tensor, evaluate, evaluate_draws
from prefbayes.messages import unknown
from prefbayes.sampling.compiled import kernel
from prefbayes.sampling.compiled.chains import Chain, ChainPool, chain_pool
from prefbayes.sampling.coordinates import geometry
from prefbayes.sampling.settings import Sample, Settings

# Each round's share of the warm-up, and its deepest tree: an early round needs only to get near.
# The last is a rehearsal, which shows how long the steps may be.
_ROUNDS = ((0.05, 5), (0.05, 5), (0.1, 6), (0.25, 8))
_POINTS = 64  # to average curvature over; a quarter do where no subject has a skewed likelihood of their own
_RETUNE = 200
_BAR: dict[str, Any] = {"desc": "Sampling", "unit": " draws", "delay": 0.5, "leave": False}
_OPTIONS = ("target_accept", "max_treedepth", "thin")
# Chains that need this many iterations for each independent draw run longer. Past the second
# figure they are stuck rather than slow, and waiting won't help.
_SLOW, _STUCK, _MOST_THINNING = 6, 60, 6


@dataclass(frozen=True)
class Effect:
    """A free variable with one entry per level of a grouping factor, along its first axis.

    Attributes
    ----------
    name
        The variable. With ``sd`` it is standard normal, and the model multiplies it by that sd.
    factor
        The grouping factor. Its effects interact in the posterior only within a level.
    sd
        The free variable that scales it, if there is one.
    """

    name: str
    factor: str
    sd: str | None = None


def sample(model: Any, log_density: Tensor, effects: Sequence[Effect], settings: Settings) -> Sample:
    """Draw the free variables of a PyMC model from a log density over its value variables."""
    options = _read_options(settings)
    assert not rvs_in_graph(log_density), "a random variable left in the density would pass for data"
    values = [model.rvs_to_values[rv] for rv in model.free_RVs]
    initial = _initial_values(model)
    ends = np.cumsum([value.size for value in initial])
    positions = {
        rv.name: np.arange(end - value.size, end).reshape(value.shape)
        for rv, value, end in zip(model.free_RVs, initial, ends, strict=True)
    }
    density = kernel.bind(log_density, values, [value.shape for value in initial])
    layout = geometry.Layout.of(ends[-1], _factors(model, effects, positions))
    origin = np.concatenate([value.ravel() for value in initial])

    total = settings.chains * (settings.tune + settings.draws)
    with (
        tqdm(total=total, disable=not settings.progressbar, **_BAR) as bar,
        chain_pool(settings.cores, bar.update) as pool,
    ):
        rng = np.random.default_rng(settings.seed)
        starts = _scatter(density, origin, layout.shared, settings.chains, rng)
        ready, rehearsal, tune = _warm_up(
            _Chains(pool, rng, geometry.Coordinates(density), starts), layout, settings.tune
        )
        options = {"target_accept": _target_accept(rehearsal), "tune": tune} | options
        runs, thin = _draw(ready, layout.shared, settings.draws, options, bar)
    points = np.array([ready.coordinates.to_model(chain.points) for chain in runs])
    stats = {name: np.array([chain.stats[name] for chain in runs]) for name in runs[0].stats}
    stats["thin"] = np.full(points.shape[:2], thin)
    unconstrained = {value: points[..., at] for value, at in zip(values, positions.values(), strict=True)}
    del points, runs
    constrained = evaluate_draws(model.replace_rvs_by_values(model.free_RVs), unconstrained)
    return Sample(dict(zip(positions, constrained, strict=True)), stats)


@dataclass(frozen=True)
class _Chains:
    """Chains between two runs. They share coordinates but never points, so R-hat keeps its meaning."""

    pool: ChainPool
    rng: np.random.Generator
    coordinates: geometry.Coordinates
    starts: np.ndarray  # in the model's coordinates

    def run(self, keep: int, **plan: Any) -> list[Chain]:
        seeds = self.rng.integers(2**62, size=len(self.starts)).tolist()
        starts = self.coordinates.from_model(self.starts)
        return self.pool.run(self.coordinates.density, starts, seeds, keep, **plan)


def _warm_up(chains: _Chains, layout: geometry.Layout, tune: int) -> tuple[_Chains, list[Chain], int]:
    """Learn coordinates in rounds. Return the chains, the last round, and the warm-up that is left."""
    density, left = chains.coordinates.density, tune
    for share, depth in _ROUNDS:
        length = max(30, min(round(share * tune), 400))
        kept = length // 2
        tuned = kept if (share, depth) == _ROUNDS[-1] else 1
        runs = chains.run(kept, tune=length - tuned, draws=tuned, maxdepth=depth)
        stride = max(1, kept * len(runs) // (_POINTS if layout.local.size else _POINTS // 4))
        visited = np.array([chains.coordinates.to_model(chain.points[::-stride]) for chain in runs])
        coordinates = geometry.learn(density, layout, np.concatenate(visited))
        chains, left = replace(chains, coordinates=coordinates, starts=visited[:, 0]), left - length
    return chains, runs, max(left, 50)


def _draw(
    chains: _Chains, shared: np.ndarray, draws: int, options: dict[str, Any], progress: Any
) -> tuple[list[Chain], int]:
    """Take the draws, running on and thinning if the chains are slow. Return them, and the thinning."""
    plan = {name: value for name, value in options.items() if name != "thin"}
    runs = chains.run(draws, draws=draws, **plan)
    thin = options.get("thin") or _thinning(np.array([chain.points[:, shared] for chain in runs]))
    if more := (thin - 1) * draws:
        progress.total += len(runs) * (more + _RETUNE)
        ends = chains.coordinates.to_model(np.array([chain.points[-1] for chain in runs]))
        later = replace(chains, starts=ends).run(more, draws=more, **plan | {"tune": _RETUNE})
        runs = [chain.joined(rest, thin) for chain, rest in zip(runs, later, strict=True)]
    return runs, thin


def _target_accept(rehearsal: Sequence[Chain]) -> float:
    """Ask for smaller steps after a divergence, and for larger ones where the posterior is all but normal."""
    diverged, step = (
        np.mean([chain.stats[name] for chain in rehearsal]) for name in ("diverging", "step_size")
    )
    if diverged:
        return 0.9 if diverged < 0.01 else 0.95
    # Steps this long succeed only near a standard normal, for which 0.65 is the best rate.
    return 0.65 if step > 0.8 else 0.8


def _thinning(points: np.ndarray) -> int:
    """Choose how many iterations to run for each draw kept, from the variance of means of stretches."""
    length = points.shape[1] // 10
    if not (length and points.size):
        return 1
    means = points[:, : 10 * length].reshape(-1, length, points.shape[2]).mean(axis=1)
    with np.errstate(invalid="ignore"):
        slowest = np.max(length * means.var(axis=0, ddof=1) / points.var(axis=(0, 1)))
    return min(_MOST_THINNING, math.ceil(slowest / 4)) if _SLOW < slowest < _STUCK else 1


def _read_options(settings: Settings) -> dict[str, Any]:
    """Check the sampler's own arguments, and give them nutpie's names."""
    options = dict(settings.options)
    for name in options.keys() - _OPTIONS:
        known = [*_OPTIONS, *Settings.__dataclass_fields__.keys() - {"options"}]
        raise unknown("argument of fit", name, known)
    if not 0 < options.get("target_accept", 0.8) < 1:
        raise ValueError(f"target_accept= lies between 0 and 1, not at {options['target_accept']!r}.")
    if options.get("thin", 1) not in range(1, 101):
        raise ValueError(f"thin= takes a whole number from 1 to 100, not {options['thin']!r}.")
    if (depth := options.pop("max_treedepth", 10)) not in range(1, 21):
        raise ValueError(f"max_treedepth= takes a whole number from 1 to 20, not {depth!r}.")
    return options | {"maxdepth": int(depth)}


def _initial_values(model: Any) -> list[np.ndarray]:
    expressions = make_initial_point_expression(
        free_rvs=model.free_RVs,
        rvs_to_transforms=model.rvs_to_transforms,
        initval_strategies=model.rvs_to_initial_values,
        return_transformed=True,
    )
    return evaluate(*expressions)


def _factors(
    model: Any, effects: Sequence[Effect], positions: dict[str, np.ndarray]
) -> list[tuple[np.ndarray, np.ndarray]]:
    """Gather each factor's (K, levels) positions, and the (K,) positions of their log sds."""
    logged = {rv.name for rv in model.free_RVs if isinstance(model.rvs_to_transforms[rv], LogTransform)}
    factors: dict[str, list[tuple[np.ndarray, np.ndarray]]] = {}
    for effect in effects:
        at = positions[effect.name].reshape(len(positions[effect.name]), -1).T
        log_sd = positions[effect.sd].ravel() if effect.sd is not None and effect.sd in logged else -1
        factors.setdefault(effect.factor, []).append((at, np.broadcast_to(log_sd, len(at))))
    return [
        (np.vstack([at for at, _ in rows]), np.hstack([sd for _, sd in rows])) for rows in factors.values()
    ]


def _scatter(
    density: kernel.Density, origin: np.ndarray, shared: np.ndarray, count: int, rng: np.random.Generator
) -> np.ndarray:
    """Start the chains well apart, but not so far that a raw-scale coefficient saturates its link."""
    value, slopes = density(origin)
    if not np.isfinite(value):
        raise ValueError(
            "The data are impossible at the centre of the priors, so sampling can't start. "
            "Check the priors and fixed values against the units of the data."
        )
    reach = np.full(len(origin), 0.5)
    for at in shared:
        step = 1e-7 * (1 + abs(origin[at]))
        moved = density.gradient(origin + step * (np.arange(len(origin)) == at))
        reach[at] = 10 / np.sqrt(400 + abs(moved[at] - slopes[at]) / step)
    offsets = reach * rng.uniform(-1, 1, (count, len(origin)))
    for offset in offsets:
        while not np.isfinite(density(origin + offset)[0]):
            offset /= 2
    return origin + offsets
