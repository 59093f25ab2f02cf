"""Discounted utility."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd
import pytensor.tensor as pt

from prefbayes.graphs import Tensor
from prefbayes.inputs.options import Options, Payment, dates
from prefbayes.inputs.tasks import Option
from prefbayes.messages import count, listing
from prefbayes.parameters.rows import RowParameters
from prefbayes.preferences.base import Curve
from prefbayes.preferences.money import OverMoney, tabulate, typical_size
from prefbayes.theory.forms import Discount, Equation, Form, Parameter

_VALUE = "V = D(t) u(x)", r"V = D(t) \, u(x)"


@dataclass(frozen=True, eq=False, kw_only=True)
class Discounted(OverMoney):
    """A payment is worth its utility, times a factor that falls with its delay."""

    example = "payment(100, 30)"
    for_losses = "utility='linear' or 'cara'"
    sign_matters = True

    discount: Discount

    @property
    def forms(self) -> Sequence[Form]:  # type: ignore[override]
        """Its utility and its discount function."""
        return self.utility, self.discount

    @property
    def parameters(self) -> Sequence[Parameter]:
        """Its forms' parameters."""
        return [*self.utility.parameters, *filter(None, [self.discount.jump]), *self.discount.parameters]

    def read(self, option: Option, frame: pd.DataFrame) -> Payment:
        """Read a payment, or a sure amount as one that is paid now."""
        return self._checked(option, option.read(frame, dated=True), frame)

    def scaled_to(self, options: Options, stake: float | None) -> Self:
        """Set the typical stake and delay."""
        return replace(super().scaled_to(options, stake), horizon=typical_size([dates(options)]))

    def decision_weights(self, options: Any, rows: RowParameters) -> list[list[Tensor]]:
        """Give each option's discount factor."""
        return [[factor] for factor in self.discounts(rows, dates(options)[:, : len(options)])]

    def discounts(self, rows: RowParameters, delays: np.ndarray) -> list[Tensor]:
        """Discount (rows, k) delays. A jump that all of two or more options share is divided out."""

        def discount(own: RowParameters, delay: np.ndarray, jumps: Tensor) -> Tensor:
            factor = self.delayed(own, own.data(np.where(delay == 0, self.horizon, delay)), jumps)
            return pt.switch(own.data(delay == 0), 1.0, factor)

        straddles = (delays == 0).any(axis=1, keepdims=True) | (delays.shape[1] == 1)
        jumps = (delays > 0) & straddles & bool(self._jump)
        return tabulate(discount, rows, [*self._jump, *self.discount.names], delays, jumps, delays == 0)

    def delayed(self, rows: RowParameters, delay: Tensor, jumps: Tensor = np.True_) -> Tensor:
        """Give the discount factor of a positive delay."""
        factor = self.discount.function(delay, **rows.named(self.discount.names))
        return factor * pt.switch(jumps, rows.get(*self._jump), 1.0) if self._jump else factor

    def equations(self, is_choice: bool) -> list[Equation]:
        """State it."""
        discount = self.discount.equation("D(0) = 1, D(t) = ", r"D(0) = 1, \quad D(t) = ")
        shared = [(f"{jump} is divided out when both payments are delayed", "") for jump in self._jump]
        return [self.utility.equation("u(x) = "), discount, _VALUE, *shared * is_choice]

    def cancelling(self, options: Options, noise_has_unit: bool) -> dict[str, str]:
        """Find a jump that no choice straddles, or that nothing is delayed at all."""
        delays = dates(options)
        if not delays.any():
            return dict.fromkeys([*self._jump, *self.discount.names], "no payment is delayed")
        reason = (
            "the sooner date is never immediate, so it discounts both options alike. To measure present "
            "bias, add choices between now and later"
        )
        straddles = (delays.any(axis=1) & (delays.min(axis=1) == 0)).any()
        return {} if straddles else dict.fromkeys(self._jump, reason)

    def weak_points(self, options: Options, free: Collection[str]) -> Iterator[str]:
        """Say where present bias or curvature is told from patience by the functional form alone."""
        names = [name for name in (*self._jump, *self.discount.names) if name in free]
        if len(names) > 1 and names[0] in self._jump and not _pairs(options)[:, 0].any():
            yield (
                "The sooner date is always immediate, so no answer can show a reversal of preference, and "
                f"{names[0]} rests on the functional form: any steep early discounting will look like "
                "present bias. Add choices in which both payments are delayed."
            )
        if names and (curvature := [name for name in self.utility.names if name in free]):
            yield _common_power(
                f"Only the functional form separates {listing(curvature)} from {listing(names)}."
            )

    def explain(self, options: Options, names: Sequence[str]) -> str:
        """Blame too few delays, or curvature that passes for patience."""
        own, pairs = [name for name in names if name not in self.utility.names], len(_pairs(options))
        if pairs < len(own):
            return (
                f"The design has {count(pairs, 'pair')} of delays, too few to tell {listing(own)} apart: "
                "they merge into one discount factor for each pair. Vary the delays, or use "
                "discount='exponential'."
            )
        if own and (exponent := self.utility.exponent) in names:
            return _common_power(f"The answers show only D(t)^(1 / {exponent}).")
        return ""

    def curves(self, options: Options) -> Mapping[str, Curve]:
        """Give the discount curve, and the utility curve."""
        labels, names = ("Discounting", "Delay t", "Discount factor D(t)"), self.discount.names
        grid = dates(options).max() * np.linspace(1e-3, 1, 101) ** 2
        curve = Curve(*labels, grid, self.discounts, names, self._jump, weighted=_one_outcome, origin=(0, 1))
        return {"discount": curve, **super().curves(options)}

    @property
    def _jump(self) -> list[str]:
        return [self.discount.jump.name] if self.discount.jump else []


def _pairs(options: Options) -> np.ndarray:
    """List the distinct pairs of unequal delays, the sooner first."""
    delays = dates(options)
    return np.unique(np.sort(delays[delays[:, 0] != delays[:, 1]], axis=1), axis=0)


def _common_power(consequence: str) -> str:
    return (
        "Every option is one payment, so its value is D(t) u(x), and raising both to the same power changes "
        f"no preference. {consequence} Use utility='linear', or fix the curvature at a value found elsewhere."
    )


def _one_outcome(option: Payment) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    return option.delay, option.amount, np.zeros(len(option.amount)), option.delay > 0
