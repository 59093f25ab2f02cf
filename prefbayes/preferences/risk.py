"""Rank-dependent utility, of which expected utility and Yaari's dual theory are cases."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, ClassVar

import numpy as np
import pandas as pd
import pytensor.tensor as pt

from prefbayes.graphs import Tensor, evaluate, shared
from prefbayes.inputs.options import Lottery, Options
from prefbayes.inputs.tasks import Option
from prefbayes.messages import listing
from prefbayes.parameters.rows import RowParameters
from prefbayes.preferences.base import STEPS, Curve
from prefbayes.preferences.money import OverMoney, is_sure, tabulate
from prefbayes.theory.forms import Equation, Form, Parameter, Weighting

_VALUE = "V = sum of u(x) (w(P(X >= x)) - w(P(X > x)))", r"V = \sum_x u(x) \, (w(P(X \geq x)) - w(P(X > x)))"


@dataclass(frozen=True, eq=False, kw_only=True)
class RankDependent(OverMoney):
    """A lottery's outcomes are weighted by differences of weighted cumulative probabilities."""

    example = "lottery(100, 0.5, 0)"
    for_losses: ClassVar[str | None] = "pb.ProspectTheory, which values losses"
    sign_matters = False

    weighting: Weighting

    @property
    def forms(self) -> Sequence[Form]:  # type: ignore[override]
        """Its utility and its weighting."""
        return self.utility, self.weighting

    @property
    def parameters(self) -> Sequence[Parameter]:
        """Its forms' parameters."""
        return [*self.utility.parameters, *self.weighting.parameters]

    def read(self, option: Option, frame: pd.DataFrame) -> Lottery:
        """Read a lottery or a sure amount."""
        return self._checked(option, option.read(frame, dated=False), frame)

    def decision_weights(self, options: Any, rows: RowParameters) -> list[list[Tensor]]:
        """Give the weight of each slot of each option."""
        risky = [option for option in options if not is_sure(option)]
        weighted = iter(self.weights(rows, *self._all_ranks(risky)) if risky else ())
        return [[1.0] if is_sure(o) else self._differences(weighted, o.outcomes.shape[1]) for o in options]

    def weights(self, rows: RowParameters, chances: np.ndarray, is_loss: Any) -> list[Tensor]:
        """Weight (rows, k) cumulative probabilities, giving a tensor for each column."""

        def weight(own: RowParameters, p: np.ndarray, of_loss: Tensor) -> Tensor:
            arguments = self._arguments(own, self.weighting, of_loss)
            interior = self.weighting.function(own.data(np.where(p % 1 == 0, 0.5, p)), **arguments)
            return pt.switch(own.data(p % 1 == 0), own.data(p), interior)

        chances = np.where(chances > 1e-3, chances.round(14), chances)  # 0.1 + 0.2 is 0.3
        names = self._on_both_sides(self.weighting)
        return tabulate(weight, rows, names, chances, is_loss, chances % 1 == 0)

    def equations(self, is_choice: bool) -> list[Equation]:
        """State it."""
        return [self.utility.equation("u(x) = "), self.weighting.equation("w(p) = "), _VALUE]

    def cancelling(self, options: Options, noise_has_unit: bool) -> dict[str, str]:
        """Find the weighting parameters that no probability meets."""
        reason = "no probability strictly between 0 and 1 is weighted with it"
        return {name: reason for name, weighted in self._chances(options).items() if not weighted}

    def weak_points(self, options: Options, free: Collection[str]) -> Iterator[str]:
        """Say where there are too few prizes or probabilities."""
        chances = {name: own for name, own in self._chances(options).items() if name in free}
        curvature = [name for name in self._on_both_sides(self.utility) if name in free]
        prizes = [np.where(option.outcomes != 0, option.outcomes, np.nan) for option in options]
        has_two_prizes = any((np.fmax.reduce(p, axis=1) > np.fmin.reduce(p, axis=1)).any() for p in prizes)
        if curvature and chances and not has_two_prizes:
            yield (
                "Every lottery has one non-zero outcome, so its value is w(p) u(x), and raising both to the "
                f"same power changes no preference. Only the functional form separates {listing(curvature)} "
                f"from {listing(chances)}. Use pb.DualEU, or add lotteries with two non-zero outcomes."
            )
        # The two sides are one curve, and get one message, unless losses have parameters of their own.
        for side in dict.fromkeys(self._names(self.weighting, losses) for losses in (False, True)):
            names = [name for name in side if name in chances]
            if len(points := {point for name in names for point in chances[name]}) < len(names):
                yield (
                    f"No probability but {listing(sorted(points))} is weighted, which fixes too few points "
                    f"of the weighting curve to tell {listing(names)} apart. Vary the probabilities, or use "
                    "weighting='linear'."
                )
            elif len(points) == 1:
                yield from self._at_one_point(side, points.pop(), free)

    def curves(self, options: Options) -> Mapping[str, Curve]:
        """Give the weighting curve, and the utility curve."""
        return {"weighting": self._weighting_curve(losses=False), **super().curves(options)}

    def _ranks(self, lottery: Lottery) -> tuple[np.ndarray, np.ndarray]:
        """Give the cumulative probabilities that get weighted, and whether each belongs to a loss."""
        inner = lottery.cumulative()[:, 1:-1]
        return inner, np.zeros(inner.shape, bool)

    def _differences(self, weighted: Iterator[Tensor], slots: int) -> list[Tensor]:
        steps = [0.0, *(next(weighted) for _ in range(slots - 1)), 1.0]
        return [steps[slot + 1] - steps[slot] for slot in range(slots)]

    def _names(self, form: Form, losses: bool) -> tuple[str, ...]:
        """Name the parameters that a form has for gains, or for losses."""
        return form.names

    def _on_both_sides(self, form: Form) -> list[str]:
        return list(dict.fromkeys([*form.names, *self._names(form, losses=True)]))

    def _arguments(self, rows: RowParameters, form: Form, is_loss: Tensor) -> dict[str, Tensor]:
        """Give a form's parameters, with the losses' own in the rows that are marked."""
        pairs = zip(form.names, self._names(form, losses=True), strict=True)
        return {a: rows.get(a) if a == b else pt.switch(is_loss, rows.get(b), rows.get(a)) for a, b in pairs}

    def _all_ranks(self, options: Any) -> tuple[np.ndarray, np.ndarray]:
        chances, is_loss = zip(*map(self._ranks, options), strict=True)
        return np.hstack(chances), np.hstack(is_loss)

    def _chances(self, options: Options) -> dict[str, set[float]]:
        """List the probabilities strictly between 0 and 1 that each weighting parameter acts on."""
        (chances, is_loss), found = self._all_ranks(options), dict[str, set[float]]()
        for losses in (False, True):
            own = pd.unique(chances[(chances > 0) & (chances < 1) & (is_loss == losses)]).round(6)
            for name in self._names(self.weighting, losses):
                found.setdefault(name, set()).update(own.tolist())
        return found

    def _at_one_point(self, side: tuple[str, ...], point: float, free: Collection[str]) -> Iterator[str]:
        form = self.weighting
        centres, idle = {p.name: shared(float(p.centre)) for p in form.parameters}, []
        for name, p in zip(side, form.parameters, strict=True):
            tried = p.support.from_link(shared(p.support.to_link(p.centre) + np.arange(2.0)))
            (weights,) = evaluate(form.function(shared(point), **centres | {p.name: tried}))
            idle += [name] * bool(name in free and np.ptp(weights) <= 1e-9)
        if idle:
            yield (
                f"{listing(idle)} has no effect at a probability of {point}, and no other is weighted, so "
                "its posterior will be its prior. Vary the probabilities."
            )

    def _weighting_curve(self, losses: bool) -> Curve:
        labels = ("Probability weighting", "Probability p", "Weight w(p)")
        weigh, names = partial(self.weights, is_loss=losses), self._names(self.weighting, losses)
        return Curve(*labels, STEPS, weigh, names, neutral=STEPS, weighted=partial(_two_outcomes, losses))


def _two_outcomes(losses: bool, option: Lottery) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    best, worst = option.outcomes[:, 0], option.outcomes[:, -1]
    far, near, on_its_side = (worst, best, best <= 0) if losses else (best, worst, worst >= 0)
    is_far, is_near = (option.outcomes == end[:, None] for end in (far, near))
    chance = (option.probabilities * is_far).sum(axis=1)
    return chance, far, near, (is_far | is_near).all(axis=1) & on_its_side
