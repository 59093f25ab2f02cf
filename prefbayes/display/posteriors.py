"""Draws of parameters: intervals, densities, traces, and the priors that they came from."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from prefbayes.display import canvas
from prefbayes.display.text import number
from prefbayes.messages import unknown

if TYPE_CHECKING:
    from prefbayes.results.fit import Fit
    from prefbayes.results.hypotheses import Hypothesis

type Names = str | Sequence[str] | None

MOST_PANELS = 16
_MOST_INTERVALS = 30


def chosen(fit: "Fit", names: Names, most: int = MOST_PANELS) -> dict[str, np.ndarray]:
    """Give the (chain, draw) arrays asked for, or else the first few, with factors' levels cut first."""
    if names is not None:
        return fit.scalars(names)
    values = fit.population or fit.scalars(list(fit.convergence.index))
    kept = set(sorted(values, key=lambda name: name.endswith("]"))[:most])
    return {name: draws for name, draws in values.items() if name in kept}


def plot_estimates(fit: "Fit", *, names: Names = None, prob: float = 0.95, ax: Axes | None = None) -> Axes:
    """Draw posterior means and intervals on one axis. By default, of the population's parameters."""
    values = chosen(fit, names, _MOST_INTERVALS)
    draws = np.column_stack([array.ravel() for array in values.values()])
    ax = canvas.panel(ax, canvas.forest_size(len(values)))
    canvas.forest(ax, values, draws.mean(axis=0), *canvas.interval(draws, prob))
    canvas.rule(ax, 0)
    return canvas.finish(ax, "Estimates", f"Mean and {canvas.percent(prob)} interval")


def _density(draws: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    from arviz_stats.base import array_stats

    return array_stats.kde(draws.ravel().astype(float))[:2]


def draw_posterior(
    draws: np.ndarray,
    name: str,
    prob: float = 0.95,
    marks: Mapping[str, float] | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw one quantity's density, with its interval shaded and any values to compare it with."""
    if not np.ptp(draws):
        raise ValueError(f"{name} is {draws.flat[0]:g} in every draw, so it has no density to draw.")
    (grid, density), (lower, upper) = _density(draws), canvas.interval(draws.ravel(), prob)
    ax, inside = canvas.panel(ax, (5, 3.2)), np.linspace(lower, upper, 200)
    ax.plot(grid, density, color=canvas.BLUE, linewidth=2)
    ax.fill_between(
        inside,
        np.interp(inside, grid, density),
        color=canvas.BLUE,
        alpha=0.25,
        linewidth=0,
        label=f"{canvas.percent(prob)} interval, {number(lower)} to {number(upper)}",
    )
    for style, (label, value) in enumerate((marks or {}).items(), 1):
        ax.plot(
            [value] * 2,
            [0, density.max()],
            color=canvas.COLOURS[style],
            linestyle=canvas.DASHES[style],
            label=f"{label} {number(value)}",
        )
    ax.set(yticks=[], ylim=(0, density.max() * (1.3 + 0.12 * len(marks or {}))))
    return canvas.finish(ax, "", name, "Density", "upper left")


def plot_hypothesis(hypothesis: "Hypothesis", *, prob: float = 0.95, ax: Axes | None = None) -> Axes:
    """Draw the posterior of a hypothesis's quantity, with its interval and any ROPE."""
    if hypothesis.draws is None:
        raise ValueError(f"{hypothesis.text!r} is a compound statement, which has no one quantity to draw.")
    ax = draw_posterior(hypothesis.draws, hypothesis.quantity, prob, ax=ax)
    if hypothesis.rope:
        ax.axvspan(
            *hypothesis.rope,
            ymax=0.76,
            facecolor="none",
            edgecolor=canvas.RED,
            hatch="//",
            linewidth=0.8,
            label="ROPE, {:g} to {:g}".format(*hypothesis.rope),
        )
    title = f"P({hypothesis.text}) = {hypothesis.probability:.3f}"
    return canvas.finish(ax, title, hypothesis.quantity, "Density", "upper left")


def plot_prior_posterior(fit: "Fit", *, names: Names = None, ax: Axes | None = None) -> Axes | Figure:
    """Draw each posterior over its prior. The names are the rows of ``model.prior_table()``.

    A prior far wider than the posterior is shown near the posterior only, at its true height.
    """
    priors, known = fit.model.prior_draws(fit.settings.seed), with_priors(fit)
    wanted = known[:MOST_PANELS] if names is None else [names] if isinstance(names, str) else names
    for name in set(wanted) - set(known):
        raise unknown("single parameter with a prior of its own", name, known)
    if not wanted:
        raise ValueError("Every prior of this model is shared by many values. See fit.plot('subjects').")
    painters = [partial(_prior_posterior, fit, name, priors.get(name), name == wanted[0]) for name in wanted]
    return canvas.one_or_many(painters, ax, canvas.SMALL_PANEL)


def with_priors(fit: "Fit") -> list[str]:
    """Name the single numbers that have a prior."""
    return [
        name for name, slot in fit.model.priors.items() if not slot.is_fixed and fit.draws[name].ndim == 1
    ]


def _prior_posterior(
    fit: "Fit", name: str, prior: np.ndarray | None, has_legend: bool, ax: Axes | None
) -> Axes:
    ax, (grid, density) = canvas.panel(ax, (5, 3.2)), _density(fit.draws[name])
    ax.plot(grid, density, color=canvas.BLUE, linewidth=1.8, label="posterior")
    ax.fill_between(grid, density, color=canvas.BLUE, alpha=0.25, linewidth=0)
    if prior is not None:
        # The exact density, since a smoothed sample of a heavy-tailed prior is far from it.
        reach, (low, high) = 3 * np.ptp(grid), np.quantile(prior, [0.005, 0.995], method="nearest")
        if low > grid[-1] or high < grid[0]:  # a conflict, which must not be cropped out of sight
            reach = np.inf
        wide = np.linspace(
            np.clip(low, grid[0] - reach, grid[0]), np.clip(high, grid[-1], grid[-1] + reach), 400
        )
        log_density = fit.model.log_prior(name, wide)
        shape = np.exp(log_density - log_density.max())
        mass = np.mean((prior >= wide[0]) & (prior <= wide[-1]))
        ax.plot(
            wide, shape * mass / np.trapezoid(shape, wide), color=canvas.RED, linestyle="--", label="prior"
        )
    ax.set(yticks=[], ylim=(-0.02 * density.max(), 1.15 * density.max()))
    ax.locator_params(axis="x", nbins=5)
    title = name if prior is not None else f"{name} (flat prior)"
    return canvas.finish(ax, title, legend="best" if has_legend else None)


def _by_arviz(
    fit: "Fit", plot: str, values: Mapping[str, np.ndarray], size: tuple[float, float], **options: Any
) -> Figure:
    """Hand ArviZ some draws, under names that stay text."""
    import arviz_plots

    posterior = xr.Dataset(
        {canvas.plain(name).replace("/", "÷"): (("chain", "draw"), v) for name, v in values.items()}
    )
    groups = {"posterior": posterior.assign_coords({dim: range(n) for dim, n in posterior.sizes.items()})}
    if fit.divergences:
        groups["sample_stats"] = fit.idata["sample_stats"].to_dataset()[["diverging"]]
    figure_options = canvas.FIGURE | {"figsize": size, "figsize_units": "inches"}
    collection = getattr(arviz_plots, plot)(
        xr.DataTree.from_dict(groups), backend="matplotlib", figure_kwargs=figure_options, **options
    )
    figure = collection.viz["figure"].item()
    for ax in figure.axes:
        title, x, y = (
            text.replace(r"\$", "$") for text in (ax.get_title(), ax.get_xlabel(), ax.get_ylabel())
        )
        ax.set_title("")
        canvas.finish(ax, title, x, y, None)
    return figure


def plot_trace(fit: "Fit", *, names: Names = None) -> Figure:
    """Draw each chain's path with ArviZ. A tick at the foot marks a divergence."""
    values = chosen(fit, names)
    rows, columns = canvas.layout(len(values), 3)
    colours = [canvas.COLOURS[chain % len(canvas.COLOURS)] for chain in range(fit.settings.chains)]
    return _by_arviz(
        fit,
        "plot_trace",
        values,
        (3.6 * max(columns, 1.5), 1.7 * rows + 0.4),
        col_wrap=columns,
        aes={"color": ["chain"]},
        color=colours,
        visuals={"trace": {"linewidth": 0.5, "alpha": 0.7}},
    )


def plot_posterior(fit: "Fit", *, names: Names = None, prob: float = 0.95) -> Figure:
    """Draw each posterior density with ArviZ, over its mean and equal-tailed interval."""
    values = chosen(fit, names)
    (rows, columns), (width, height) = canvas.layout(len(values), 4), canvas.SMALL_PANEL
    return _by_arviz(
        fit,
        "plot_dist",
        values,
        (width * max(columns, 1.5), height * rows),
        col_wrap=columns,
        kind="kde",
        ci_kind="eti",
        ci_prob=prob,
        point_estimate="mean",
        visuals={"dist": {"color": canvas.BLUE}, "point_estimate_text": False},
    )


def plot_pairs(fit: "Fit", *, names: Names = None) -> Figure:
    """Draw the draws of each pair of parameters with ArviZ, to show which trade off."""
    values = chosen(fit, names, 5)
    if len(values) < 2:
        raise ValueError("Pairs need two or more parameters.")
    visuals = {"scatter": {"color": canvas.BLUE, "alpha": 0.15, "size": 6}, "dist": {"color": canvas.BLUE}}
    marks = {"divergence": {"color": canvas.RED}} if fit.divergences else {}
    return _by_arviz(fit, "plot_pair", values, (1 + 1.6 * len(values),) * 2, visuals=visuals | marks)
