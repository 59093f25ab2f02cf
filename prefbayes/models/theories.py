"""A choice of forms: the parameters that it has, the options that it can value, and its equations."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from prefbayes.inputs.options import Lottery, Options, extremes
from prefbayes.inputs.tasks import Task, require
from prefbayes.messages import listing
from prefbayes.theory.forms import ChoiceNoise, Discount, EquivalentNoise, Form, Parameter, Utility, Weighting
from prefbayes.theory.noise import LAPSE, SIGMA
from prefbayes.theory.utility import LAMBDA


@dataclass(frozen=True, eq=False)
class Theory:
    """The forms of a decision model, and the typical stake and delay that its units are judged by."""

    utility: Utility
    weighting: Weighting | None
    discount: Discount | None
    noise: ChoiceNoise | EquivalentNoise
    lapse: bool = False
    prospect: bool = False
    separate: tuple[str, ...] = ()
    stake: float = 1.0
    horizon: float = 1.0

    @property
    def forms(self) -> list[Form]:
        """The forms in use."""
        return [form for form in (self.utility, self.weighting, self.discount, self.noise) if form]

    @cached_property
    def parameters(self) -> dict[str, Parameter]:
        """Every parameter by name, in the order of the equations."""
        found = [*self._with_twins(self.utility), *([LAMBDA] if self.prospect else [])]
        if self.weighting:
            found += self._with_twins(self.weighting)
        if self.discount:
            found += [*filter(None, [self.discount.jump]), *self.discount.parameters]
        found += [SIGMA] if isinstance(self.noise, EquivalentNoise) else []
        found += [*self.noise.parameters, *([LAPSE] if self.lapse else [])]
        names = [parameter.name for parameter in found]
        if repeated := {name for name in names if names.count(name) > 1}:
            raise ValueError(
                f"Two of the model's forms have a parameter named {listing(repeated)}. Rename one."
            )
        return dict(zip(names, found, strict=True))

    @property
    def has_two_curvatures(self) -> bool:
        """Whether losses have a utility parameter of their own."""
        return bool(set(self.separate) & set(self.utility.names))

    def names_in(self, form: Form | None, losses: bool) -> list[str]:
        """Name the parameters that a form has for gains, or for losses."""
        return [
            f"{name}_loss" if losses and name in self.separate else name
            for name in (form.names if form else ())
        ]

    def _with_twins(self, form: Form) -> list[Parameter]:
        return [
            *form.parameters,
            *(replace(p, name=f"{p.name}_loss") for p in form.parameters if p.name in self.separate),
        ]

    def ranks(self, lottery: Lottery) -> tuple[np.ndarray, np.ndarray]:
        """Give the cumulative probabilities that get weighted, and whether each belongs to a loss.

        Ranked from the best outcome alone, neighbouring slots share one. With a reference point, each
        slot has its own two: with and without itself, counted from the far end of its side.
        """
        from_best = lottery.cumulative()
        if not self.prospect:
            return from_best[:, 1:-1], np.zeros(from_best[:, 1:-1].shape, bool)
        from_worst, is_loss = lottery.cumulative(from_worst=True), lottery.outcomes < 0
        including = np.where(is_loss, from_worst[:, :-1], from_best[:, 1:])
        beyond = np.where(is_loss, from_worst[:, 1:], from_best[:, :-1])
        chances = np.stack([including, beyond], axis=2) * (lottery.outcomes != 0)[..., None]
        return chances.reshape(len(chances), -1), is_loss.repeat(2, axis=1)

    def read_options(self, task: Task, frame: pd.DataFrame) -> Options:
        """Read what was shown in complete rows, refusing what this theory can't value."""
        options = [option.read(frame, dated=self.discount is not None) for option in task.options]
        name, domain = self.utility.name, self.utility.domain
        for written, option in zip(task.options, options, strict=True):
            amounts = option.outcomes
            if domain != "real" and not self.prospect:
                remedy = (
                    "Use utility='linear' or 'cara'."
                    if self.discount
                    else "Use pb.ProspectTheory, which values losses."
                )
                require(
                    (amounts < 0).any(axis=1),
                    frame,
                    f"The {name} utility is for gains, but {written.text} has a loss",
                    remedy,
                )
            if domain == "positive":
                require(
                    (amounts == 0).any(axis=1),
                    frame,
                    f"The {name} utility needs amounts above 0, but {written.text} can pay 0",
                    "Use utility='power'.",
                )
            needs_sign = self.prospect or self.discount or getattr(self.noise, "positive_values", False)
            if name == "crra" and needs_sign:
                require(
                    (np.abs(amounts) < 1).any(axis=1),
                    frame,
                    f"This model needs positive utilities, and crra's is negative for the amount below 1 that {written.text} has",
                    "Use utility='power'.",
                )
            if getattr(self.noise, "positive_values", False):
                worthless = (amounts < 0).any(axis=1) | (amounts.max(axis=1) <= (name == "crra"))
                require(
                    worthless,
                    frame,
                    f"The {self.noise.name} rule needs positive values, and {written.text} may have none",
                    "Use noise='contextual'.",
                )
        if task.kind != "binary":
            lowest, highest = extremes(options)
            fault = f"{task.options[0].text} has a range of zero, so there is nothing to value,"
            require(lowest == highest, frame, fault, "Remove these rows.")
        return options

    def equations(self, task: Task) -> list[tuple[str, str]]:
        """State the theory, as pairs of text and LaTeX."""
        lines = [_equation("u(x) = ", "u(x) = ", self.utility)]
        if self.prospect:
            twins = f"; losses have their own {', '.join(self.separate)}" if self.separate else ""
            if self.has_two_curvatures:
                stake = f"{self.stake:g}"
                lines.append((
                    f"u(-x) = -lambda u_loss(x) u({stake}) / u_loss({stake}), so lambda is loss aversion at a stake of {stake}{twins}",
                    rf"u(-x) = -\lambda \, u_{{\mathrm{{loss}}}}(x) \frac{{u({stake})}}{{u_{{\mathrm{{loss}}}}({stake})}}",
                ))  # fmt: skip
            else:
                lines.append((f"u(-x) = -lambda u(x){twins}", r"u(-x) = -\lambda \, u(x)"))
        if self.weighting:
            lines.append(_equation("w(p) = ", "w(p) = ", self.weighting))
            lines.append(
                (
                    "V = sum of u(x) (w(P(X >= x)) - w(P(X > x)))",
                    r"V = \sum_x u(x) \, (w(P(X \geq x)) - w(P(X > x)))",
                )
            )
        if self.prospect:
            lines.append(("a loss is weighted by w(P(X <= x)) - w(P(X < x))", ""))
        if self.discount:
            lines += [
                _equation("D(0) = 1, D(t) = ", r"D(0) = 1, \quad D(t) = ", self.discount),
                ("V = D(t) u(x)", r"V = D(t) \, u(x)"),
            ]
            if self.discount.jump and task.kind == "binary":
                lines.append((f"{self.discount.jump.name} is divided out when both payments are delayed", ""))
        if task.kind == "binary":
            lines.append(_equation("P(A) = ", "P(A) = ", self.noise))
        else:
            lines += [
                ("equivalent = u^-1(V)", r"\mathrm{equivalent} = u^{-1}(V)"),
                _equation("answer ~ ", r"\mathrm{answer} \sim ", self.noise),
            ]
        if self.lapse:
            lines.append(
                (
                    "P(A) becomes lapse / 2 + (1 - lapse) P(A)",
                    r"P(A) \leftarrow \frac{\mathrm{lapse}}{2} + (1 - \mathrm{lapse}) P(A)",
                )
            )
        return lines


def _equation(text: str, latex: str, form: Form) -> tuple[str, str]:
    return text + (
        form.text or f"{form.name}({', '.join(form.names)})"
    ), latex + form.latex if form.latex else ""
