"""The points under a curve: the weights and discount factors that the answers imply by themselves.

They assume a utility function, and nothing about weighting or discounting. A stated equivalent gives
one directly. Choices against a sure, immediate amount give the level at which half of them switch.
"""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from scipy.optimize import isotonic_regression

if TYPE_CHECKING:
    from prefbayes.models.decision import DecisionModel

_MOST_POINTS = 15
_FEWEST_CHOICES = 4


def implied_points(
    model: "DecisionModel", kind: str, rows: np.ndarray, utility: Callable[[np.ndarray], np.ndarray]
) -> tuple[np.ndarray, np.ndarray]:
    """Give the probabilities or delays in some rows, and the weight or discount factor that each implies."""
    found = pd.concat([_levels(model, kind, side, rows, utility) for side in range(len(model.shown))])
    if found["x"].nunique() > _MOST_POINTS:
        bins = pd.qcut(found["x"].to_numpy(), _MOST_POINTS, labels=False, duplicates="drop")
        found["x"] = found.groupby(bins)["x"].transform("median")
    is_choice = model.outcome.kind == "binary"
    points = pd.Series(
        {x: _switch(part) if is_choice else part["level"].median() for x, part in found.groupby("x")},
        dtype=float,
    ).dropna()
    return points.index.to_numpy(float), points.to_numpy()


def _levels(
    model: "DecisionModel",
    kind: str,
    side: int,
    rows: np.ndarray,
    utility: Callable[[np.ndarray], np.ndarray],
) -> pd.DataFrame:
    """Place each row's sure amount on the scale from one option's near outcome to its far one."""
    x, far, near, usable = _two_outcomes(model.shown[side], kind)
    answers = model.outcome.points
    if model.outcome.kind == "binary":
        amount, is_sure = _sure_amount(model.shown[1 - side])
    else:
        amount, is_sure = answers, np.isfinite(answers)
    keep = rows & usable & is_sure & (far != near)
    if not keep.any():
        return pd.DataFrame(columns=["x", "level", "took"], dtype=float)
    far, near = far[keep], near[keep]
    # An amount beyond the outcomes may have no utility. A delayed payment's equivalent may well exceed it.
    lowest, highest = np.sort([near, 2 * far if kind == "discount" else far], axis=0)
    inside, start, end = utility(np.concatenate([amount[keep].clip(lowest, highest), near, far])).reshape(
        3, -1
    )
    # To prefer a risk of loss to a sure one is to give it less weight than the sure one implies.
    took = (answers[keep] == 1 - side) == (far > near)
    return pd.DataFrame(
        {"x": x[keep].round(10), "level": (inside - start) / (end - start), "took": took * 1.0}
    )


def _two_outcomes(option: Any, kind: str) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Give the curve's argument, the outcome that it weights, the other outcome, and where those are all."""
    if kind == "discount":
        return option.delay, option.amount, np.zeros(len(option.amount)), option.delay > 0
    best, worst = option.outcomes[:, 0], option.outcomes[:, -1]
    far, near = (worst, best) if kind == "loss_weighting" else (best, worst)
    is_far, is_near = (option.outcomes == end[:, None] for end in (far, near))
    on_its_side = best <= 0 if kind == "loss_weighting" else worst >= 0
    chance = (option.probabilities * is_far).sum(axis=1)
    return chance, far, near, (is_far | is_near).all(axis=1) & on_its_side


def _sure_amount(option: Any) -> tuple[np.ndarray, np.ndarray]:
    is_now = getattr(option, "delay", 0) == 0
    return option.outcomes[:, 0], (np.ptp(option.outcomes, axis=1) == 0) & is_now


def _switch(choices: pd.DataFrame) -> float:
    """Find the level at which a falling curve through the choice shares passes a half, if it does."""
    shares = choices.groupby("level")["took"].agg(["mean", "size"])
    falling = isotonic_regression(shares["mean"], weights=shares["size"], increasing=False).x
    if len(choices) < _FEWEST_CHOICES or not falling[0] > 0.5 > falling[-1]:
        return np.nan
    around = [np.flatnonzero(falling < 0.5)[0], np.flatnonzero(falling > 0.5)[-1]]
    return float(np.interp(0.5, falling[around], shares.index[around]))
