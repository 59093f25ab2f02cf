"""Every plot by name, and the overview that suits each kind of model."""

import inspect
from functools import partial
from typing import TYPE_CHECKING, Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from prefbayes.display import canvas, checks, curves, posteriors, subjects
from prefbayes.display.posteriors import plot_hypothesis
from prefbayes.display.studies import plot_comparison, plot_recovery, plot_sweep, plot_updating
from prefbayes.display.subjects import plot_shrinkage
from prefbayes.messages import choose, unknown

if TYPE_CHECKING:
    from prefbayes.results.fit import Fit

__all__ = [
    "plot_comparison",
    "plot_fit",
    "plot_hypothesis",
    "plot_recovery",
    "plot_shrinkage",
    "plot_sweep",
    "plot_updating",
]

_NOT_SLOPES = ("Intercept", "sigma", "nu", "tau")


def plot_overview(fit: "Fit", *, prob: float = 0.95, **options: Any) -> Figure:
    """Draw the few panels that say most about a fit. Further options go to a decision model's curves."""
    model: Any = fit.model
    if hasattr(model, "theory"):
        for name in options.keys() - (known := _options(curves.plot_curve) - {"ax", "kind"}):
            raise unknown("option of the overview", name, known)
        painters = [
            partial(curves.plot_curve, fit, kind, prob=prob, **options) for kind in curves.available(fit)
        ]
        return canvas.compose([*painters, _check(fit, prob)], most_columns=4)
    for name in options:
        raise unknown("option of the overview", name, ["prob"])
    if hasattr(model, "regressions"):
        return canvas.compose(_parameter_regression(fit, prob))
    return canvas.compose(_iv(fit, prob) if hasattr(model, "endogenous") else _regression(fit, prob))


def _check(fit: "Fit", prob: float) -> canvas.Painter:
    if fit.settings.prior_only:
        return partial(checks.plot_predictive, fit)
    return partial(checks.plot_predicted, fit, prob=prob)


def _slopes(fit: "Fit", prob: float) -> canvas.Painter:
    """Leave out intercepts and scales, which would dwarf the slopes on a shared axis."""
    every = list(posteriors.chosen(fit, None, 24))
    slopes = [name for name in every if name.rpartition("_")[2] not in _NOT_SLOPES]
    return partial(posteriors.plot_estimates, fit, names=slopes or every, prob=prob)


def _regression(fit: "Fit", prob: float) -> list[canvas.Painter]:
    model = fit.model
    is_simple = len(model.predictors) == len(checks.numeric_predictors(model)) == 1
    first = partial(checks.plot_effect, fit, prob=prob) if is_simple else _slopes(fit, prob)
    return [first, _check(fit, prob), *[partial(checks.plot_predictive, fit)] * (not fit.settings.prior_only)]


def _iv(fit: "Fit", prob: float) -> list[canvas.Painter]:
    model: Any = fit.model
    classical = model.estimates()[["ols", "2sls"]].rename(columns=str.upper)

    def paint(name: str, title: str, marks: dict[str, float], ax: Axes) -> Axes:
        posteriors.draw_posterior(fit.draws[name], name, prob, marks, ax)
        return canvas.finish(ax, title, name, "Density", "upper left")

    title = "Effect" if model.options["correlated"] else "Slope, not an IV estimate"
    effects = [
        partial(paint, n, title, dict(classical.loc[n])) for n in model.endogenous if n in fit.population
    ]
    correlations = [name for name in fit.population if name.startswith("correlation")]
    return [
        *effects,
        *(partial(paint, name, "Residual correlation", {}) for name in correlations),
        _check(fit, prob),
    ]


def _parameter_regression(fit: "Fit", prob: float) -> list[canvas.Painter]:
    model: Any = fit.model
    names = [r.left.text for r in model.regressions if r.left.text in model.by_subject[0]]
    return [
        _slopes(fit, prob),
        *(partial(subjects.plot_subjects, fit, names=name, prob=prob) for name in names),
    ]


KINDS: dict[str, canvas.Painter] = {
    "overview": plot_overview,
    **{
        kind: partial(curves.plot_curve, kind=kind)
        for kind in ("weighting", "loss_weighting", "utility", "discount")
    },
    "predicted": checks.plot_predicted,
    "predictive": checks.plot_predictive,
    "prior_predictive": checks.plot_prior_predictive,
    "effect": checks.plot_effect,
    "subjects": subjects.plot_subjects,
    "scatter": subjects.plot_scatter,
    "estimates": posteriors.plot_estimates,
    "posterior": posteriors.plot_posterior,
    "prior_posterior": posteriors.plot_prior_posterior,
    "trace": posteriors.plot_trace,
    "pairs": posteriors.plot_pairs,
}


def _options(plot: canvas.Painter) -> set[str]:
    return set(inspect.signature(plot).parameters) - {"fit"}


def plot_fit(fit: "Fit", kind: str | None = None, **options: Any) -> Axes | Figure:
    """Draw a fit's overview, or the plot that ``kind`` names. A lone panel returns its axes."""
    plot = choose("kind of plot", "overview" if kind is None else kind, KINDS)
    for name in options.keys() - _options(plot) if plot is not plot_overview else ():
        raise unknown(f"option of the {kind} plot", name, sorted(_options(plot) - {"kind"}))
    return plot(fit, **options)
