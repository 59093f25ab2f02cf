"""Weighting, utility and discount curves, for the population, for groups or for chosen subjects."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from prefbayes.display import canvas
from prefbayes.display.implied import implied_points
from prefbayes.inputs import table
from prefbayes.messages import listing, unknown

if TYPE_CHECKING:
    from prefbayes.models.decision import DecisionModel
    from prefbayes.models.preferences import Values
    from prefbayes.results.fit import Fit
    from prefbayes.results.posterior import Draws

_EVERYONE = "estimate"
_MOST_BACKGROUND = 150
_MOST_DEFAULT_GROUPS = 3
_STEPS = (1 - np.cos(np.linspace(0, np.pi, 101))) / 2  # closer at the ends, where curves are steep


@dataclass(frozen=True, eq=False)
class _Who:
    """Whose curve it is: a label, their parameters, and the rows that they answered."""

    label: str
    values: "Values"
    rows: np.ndarray


@dataclass(frozen=True, eq=False)
class _Frame:
    """What a kind of curve is drawn on."""

    title: str
    x_label: str
    y_label: str
    grid: np.ndarray
    neutral: np.ndarray | None
    legend: str


def available(fit: "Fit") -> list[str]:
    """Name the curves that a fit has something to say about."""
    model = fit.preferences.model
    theory, amounts = model.theory, _amounts(model)
    kinds = (
        ["discount"] if theory.discount else ["weighting"] * bool(amounts.max() > 0 or not theory.prospect)
    )
    has_own = bool(theory.weighting and set(theory.separate) & set(theory.weighting.names))
    if theory.prospect and amounts.min() < 0 and (has_own or not kinds):
        kinds.append("loss_weighting")
    return [kind for kind in (*kinds, "utility") if _parameters(model, kind) and not _missing(model, kind)]


def plot_curve(
    fit: "Fit",
    kind: str,
    *,
    by: str | None = None,
    at: Mapping[str, Any] | Sequence[Mapping[str, Any]] | None = None,
    subjects: Sequence[Any] | None = None,
    draws: int = 0,
    points: bool = True,
    individuals: bool = True,
    prob: float = 0.95,
    ax: Axes | None = None,
) -> Axes:
    """Draw a weighting, utility or discount curve.

    Parameters
    ----------
    fit : Fit
    kind : {"weighting", "loss_weighting", "utility", "discount"}
    by : str, optional
        A covariate, for the typical subject's curve at each of its values.
    at : dict or list of dict, optional
        The covariates of each curve. Others stand at their means.
    subjects : list, optional
        Ids, for these subjects' own curves.
    draws : int
        Show so many posterior draws in place of the band.
    points : bool
        Show the weights or discount factors that the answers imply, given the fitted utility.
    individuals : bool
        Show each subject's posterior mean curve behind the population's.
    prob : float
        The probability in the pointwise band.
    ax : Axes, optional
    """
    model, sample = fit.preferences.model, fit.thinned(canvas.DRAWS)
    if (kind == "discount") != bool(model.theory.discount) and kind != "utility":
        raise ValueError(f"{model.title} has no {kind} curve. It has {listing(available(fit)) or 'none'}.")
    for name in _missing(model, kind):
        raise ValueError(f"This curve needs {name}, which the model left out because {model.left_out[name]}.")
    frame, people = _frame(model, kind), _people(model, kind, sample, by, at, subjects)
    evaluate, ax = partial(_evaluate, model, kind, frame.grid), canvas.panel(ax)
    if frame.neutral is not None:
        ax.plot(frame.grid, frame.neutral, color=canvas.INK, linewidth=0.8, linestyle=":", zorder=1.8)
    for style, who in enumerate(people):
        curves = evaluate(who.values)[:, 0]
        label = "prior" if fit.settings.prior_only and who.label == _EVERYONE else who.label
        if draws:
            chosen = np.linspace(0, len(curves) - 1, min(draws, len(curves))).astype(int)
            canvas.bundle(ax, frame.grid, curves[chosen], label, canvas.COLOURS[style % len(canvas.COLOURS)])
        else:
            canvas.band(ax, frame.grid, curves, prob, label, style)
    if subjects is None and (individuals or not people) and _varies(model, kind):
        everyone = model.preferences.of_subjects(fit.thinned(60))
        step = -(-len(model.by_subject[1]) // _MOST_BACKGROUND)
        means = evaluate({name: value[:, ::step] for name, value in everyone.items()}).mean(axis=0)
        label = "each subject" if step == 1 else f"one subject in {step}"
        canvas.bundle(ax, frame.grid, means, label, canvas.GREY if people else canvas.BLUE)
    if points and kind != "utility" and model.has_answers and not fit.settings.prior_only:
        _draw_points(ax, model, kind, people, sample)
    if kind == "discount":
        canvas.dots(ax, [0], [1], color=canvas.INK, markersize=4)
        ax.set_ylim(0, np.clip(ax.get_ylim()[1], 1.05, 2))
    prior = ", prior" if fit.settings.prior_only else ""
    return canvas.finish(ax, frame.title + prior, frame.x_label, frame.y_label, frame.legend)


def _amounts(model: "DecisionModel") -> np.ndarray:
    return np.hstack([option.outcomes for option in model.shown])


def _form_parameters(model: "DecisionModel", kind: str) -> list[str]:
    """Name the parameters of a curve's form, on the sides of zero that it is drawn on."""
    theory, amounts = model.theory, _amounts(model)
    if kind != "utility":
        return theory.names_in(theory.discount or theory.weighting, kind == "loss_weighting")
    sides = [False] * bool(amounts.max() > 0) + [True] * bool(amounts.min() < 0)
    return [name for losses in sides for name in theory.names_in(theory.utility, losses)]


def _factor(model: "DecisionModel", kind: str) -> list[str]:
    """Name the parameter, if any, that only multiplies a part of the curve."""
    theory = model.theory
    if kind == "utility":
        return ["lambda"] if theory.prospect and _amounts(model).min() < 0 else []
    return [theory.discount.jump.name] if theory.discount and theory.discount.jump else []


def _parameters(model: "DecisionModel", kind: str) -> list[str]:
    names = [*_form_parameters(model, kind), *_factor(model, kind)]
    return [name for name in names if name not in model.left_out]


def _missing(model: "DecisionModel", kind: str) -> list[str]:
    return [name for name in _form_parameters(model, kind) if name in model.left_out]


def _varies(model: "DecisionModel", kind: str) -> bool:
    return bool(set(_parameters(model, kind)) & set(model.by_subject[0]))


def _covariates(model: "DecisionModel", names: Sequence[str]) -> list[str]:
    """Name the columns whose coefficients move some parameters."""
    designs = [design for name in names if (design := model.population.plans[name].design)]
    columns = [column for design in designs for column in design.formula.columns]
    return [column for column in dict.fromkeys(columns) if column not in model.factors]


def _frame(model: "DecisionModel", kind: str) -> _Frame:
    unknown_factor = "".join(f", without {name}" for name in _factor(model, kind) if name in model.left_out)
    if kind == "discount":
        longest = max(float(option.delay.max()) for option in model.shown)  # type: ignore[union-attr]
        grid = longest * np.linspace(1e-3, 1, 101) ** 2
        return _Frame(
            "Discounting", "Delay t", f"Discount factor D(t){unknown_factor}", grid, None, "lower left"
        )
    if kind == "utility":
        amounts, is_positive = _amounts(model), model.theory.utility.domain == "positive"
        low, high = amounts.min() if is_positive else min(amounts.min(), 0), max(amounts.max(), 0)
        grid = np.union1d(low * _STEPS, high * _STEPS) if low < 0 else low + (high - low) * _STEPS
        label = f"Utility u(x), rescaled{unknown_factor}"
        return _Frame("Utility", "Amount x", label, grid, _rescaled(grid, grid), "upper left")
    has_two = model.theory.prospect and model.theory.separate
    side = ", losses" if kind == "loss_weighting" else ", gains" if has_two else ""
    return _Frame(
        f"Probability weighting{side}", "Probability p", "Weight w(p)", _STEPS, _STEPS, "upper left"
    )


def _rescaled(grid: np.ndarray, utilities: np.ndarray) -> np.ndarray:
    """Give the largest gain a utility of 1, or else the largest loss -1, since the unit means nothing."""
    shifted = utilities - utilities[..., [np.abs(grid).argmin()]]
    return shifted / np.abs(shifted[..., [-1 if grid[-1] > 0 else 0]])


def _evaluate(model: "DecisionModel", kind: str, grid: np.ndarray, values: "Values") -> np.ndarray:
    curves = model.preferences.curve(kind, grid, values)
    return _rescaled(grid, curves) if kind == "utility" else curves


def _people(
    model: "DecisionModel", kind: str, draws: "Draws", by: str | None, at: Any, subjects: Sequence[Any] | None
) -> list[_Who]:
    preferences = model.preferences
    if subjects is not None:
        if by or at:
            raise ValueError(
                "by= and at= set the typical subject's covariates. Real subjects have their own."
            )
        ids = pd.Series(subjects).tolist()
        own, (codes, known) = preferences.of_subjects(draws, ids), model.population.subjects
        places = table.positions(pd.DataFrame({"id": ids}), "id", known)
        return [
            _Who(f"{model.subject} {label}", {name: v[:, [i]] for name, v in own.items()}, codes == places[i])
            for i, label in enumerate(ids)
        ]
    if set(_parameters(model, kind)) & set(model.unpooled):
        if by or at:
            raise ValueError("Without pooling there is no typical subject. Choose some with subjects=.")
        return []
    shared = "at mean covariates" if _covariates(model, _parameters(model, kind)) else _EVERYONE
    alone = "typical subject" if _varies(model, kind) else shared
    return [
        _Who(
            ", ".join(f"{column} = {value}" for column, value in setting.items()) or alone,
            preferences.typical(draws, setting),
            (model.data[list(setting)] == pd.Series(setting, dtype=object)).all(axis=1).to_numpy(bool),
        )
        for setting in _settings(model, kind, by, at)
    ]


def _settings(model: "DecisionModel", kind: str, by: str | None, at: Any) -> list[Mapping[str, Any]]:
    """List the covariates of each curve. One covariate of few values splits the curve unasked."""
    settings = [at] if isinstance(at, Mapping) else list(at or [{}])
    own = _covariates(model, _parameters(model, kind))
    if by is None and at is None and len(own) == 1 and model.data[own[0]].nunique() <= _MOST_DEFAULT_GROUPS:
        by = own[0]
    if by is None:
        return settings
    if by not in (known := _covariates(model, list(model.population.plans))):
        raise unknown("covariate in formulas=", by, known)
    levels = table.labels(model.data, by)[1]
    if len(levels) > len(canvas.COLOURS):
        raise ValueError(f"{by!r} has {len(levels)} values. Choose a few, as in at=[{{{by!r}: ...}}, ...].")
    return [{**setting, by: level} for setting in settings for level in levels]


def _utility(model: "DecisionModel", values: "Values") -> Callable[[np.ndarray], np.ndarray]:
    """Give the utility function at the median of some parameters."""
    middle = {name: np.median(value).reshape(1, 1) for name, value in values.items()}
    return lambda amounts: model.preferences.curve("utility", amounts, middle)[0, 0]


def _draw_points(ax: Axes, model: "DecisionModel", kind: str, people: Sequence[_Who], draws: "Draws") -> None:
    # The typical subject lacks any unpooled parameter, for which the median subject's stands in.
    unpooled = model.preferences.of_subjects(draws) if model.unpooled else {}
    found = [
        implied_points(model, kind, who.rows, _utility(model, {**unpooled, **who.values}))
        for who in people or [_Who("", {}, np.ones(len(model.data), bool))]
    ]
    neutral: dict[str, Any] = {} if len(people) == 1 else {"color": canvas.INK}
    for style, (x, y) in enumerate(found):
        canvas.dots(ax, x, y, style=style, **({} if people else neutral))
    if any(len(x) for x, _ in found):
        label = "where half switch" if model.outcome.kind == "binary" else "median answer"
        canvas.dots(ax, [], [], label, **neutral)
