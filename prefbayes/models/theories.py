"""A choice of forms: the parameters that it has, the options that it can value, and its equations."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from prefbayes.inputs.options import Lottery, Options, Payment, extremes
from prefbayes.inputs.tasks import Task, require
from prefbayes.messages import listing, unknown
from prefbayes.theory import registry
from prefbayes.theory.forms import ChoiceNoise, Discount, EquivalentNoise, Form, Parameter, Utility, Weighting
from prefbayes.theory.noise import LAPSE, SIGMA
from prefbayes.theory.utility import LAMBDA

_TWINS = ("gamma", "delta")
_RANKED_VALUE = (
    "V = sum of u(x) (w(P(X >= x)) - w(P(X > x)))",
    r"V = \sum_x u(x) \, (w(P(X \geq x)) - w(P(X > x)))",
)
_DATED_VALUE = ("V = D(t) u(x)", r"V = D(t) \, u(x)")
_EQUIVALENT = ("equivalent = u^-1(V)", r"\mathrm{equivalent} = u^{-1}(V)")
_LAPSE = (
    "P(A) becomes lapse / 2 + (1 - lapse) P(A)",
    r"P(A) \leftarrow \frac{\mathrm{lapse}}{2} + (1 - \mathrm{lapse}) P(A)",
)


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

    def exponent(self, name: str) -> str:
        """Name the rho in the unit of a parameter that is measured in utility."""
        return "rho_loss" if name.endswith("_loss") and "rho" in self.separate else "rho"

    def with_units(self, options: Options, stake: float | None) -> "Theory":
        """Set the typical stake and delay, from a design unless the user gives the stake."""
        if stake is not None and not (isinstance(stake, Real) and 0 < stake < np.inf):
            raise ValueError(f"stake= is a positive amount of money; got {stake!r}.")
        delays = [option.delay for option in options if isinstance(option, Payment)]
        return replace(
            self,
            stake=float(stake or _typical([option.outcomes for option in options])),
            horizon=_typical(delays) if delays else 1.0,
        )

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
        for written, option in zip(task.options, options, strict=True):
            self._require_valuable(written.text, option.outcomes, frame)
        if task.kind != "binary":
            lowest, highest = extremes(options)
            fault = f"{task.options[0].text} has a range of zero, so there is nothing to value,"
            require(lowest == highest, frame, fault, "Remove these rows.")
        return options

    def _require_valuable(self, option: str, amounts: np.ndarray, frame: pd.DataFrame) -> None:
        name, domain = self.utility.name, self.utility.domain
        has_loss, use_power = (amounts < 0).any(axis=1), "Use utility='power'."
        needs_positive = isinstance(self.noise, ChoiceNoise) and self.noise.positive_values
        if domain != "real" and not self.prospect:
            remedy = (
                "utility='linear' or 'cara'" if self.discount else "pb.ProspectTheory, which values losses"
            )
            require(
                has_loss, frame, f"The {name} utility is for gains, but {option} has a loss", f"Use {remedy}."
            )
        if domain == "positive":
            fault = f"The {name} utility needs amounts above 0, but {option} can pay 0"
            require((amounts == 0).any(axis=1), frame, fault, use_power)
        zero = self.utility.zero
        if zero and (self.prospect or self.discount or needs_positive):
            fault = "This model needs positive utilities, but "
            fault += f"{name}'s is negative below {zero:g}, which {option} pays"
            require((np.abs(amounts) < zero).any(axis=1), frame, fault, use_power)
        if needs_positive:
            worthless = amounts.max(axis=1) <= zero
            fault = f"The {self.noise.name} rule needs positive values, and {option} may have none"
            require(has_loss | worthless, frame, fault, "Use noise='contextual'.")

    def equations(self, task: Task) -> list[tuple[str, str]]:
        """State the theory, as pairs of text and LaTeX."""
        lines = [_equation("u(x) = ", "u(x) = ", self.utility)]
        if self.prospect:
            lines.append(self._loss_equation())
        if self.weighting:
            lines += [_equation("w(p) = ", "w(p) = ", self.weighting), _RANKED_VALUE]
        if self.prospect:
            lines.append(("a loss is weighted by w(P(X <= x)) - w(P(X < x))", ""))
        if self.discount:
            lines += [_equation("D(0) = 1, D(t) = ", r"D(0) = 1, \quad D(t) = ", self.discount), _DATED_VALUE]
            if self.discount.jump and task.kind == "binary":
                lines.append((f"{self.discount.jump.name} is divided out when both payments are delayed", ""))
        if task.kind == "binary":
            lines.append(_equation("P(A) = ", "P(A) = ", self.noise))
        else:
            lines += [_EQUIVALENT, _equation("answer ~ ", r"\mathrm{answer} \sim ", self.noise)]
        return [*lines, _LAPSE] if self.lapse else lines

    def _loss_equation(self) -> tuple[str, str]:
        twins = f"; losses have their own {', '.join(self.separate)}" if self.separate else ""
        if not self.has_two_curvatures:
            return f"u(-x) = -lambda u(x){twins}", r"u(-x) = -\lambda \, u(x)"
        stake, loss = f"{self.stake:g}", r"u_{\mathrm{loss}}"
        return (
            f"u(-x) = -lambda u_loss(x) u({stake}) / u_loss({stake}), so lambda is loss aversion at a stake "
            f"of {stake}{twins}",
            rf"u(-x) = -\lambda \, {loss}(x) \frac{{u({stake})}}{{{loss}({stake})}}",
        )


def choose_theory(
    title: str, preset: Mapping[str, str], prospect: bool, task: Task, options: Mapping[str, Any]
) -> Theory:
    """Look up the forms that a model's arguments name, with its preset's as the defaults."""
    kinds, is_choice = {option.kind for option in task.options}, task.kind == "binary"
    dated = "discount" in preset or ("weighting" not in preset and "payment" in kinds)
    if ("lottery" if dated else "payment") in kinds:
        raise ValueError(
            f"{title} values {'payments' if dated else 'lotteries'}. Lotteries go with pb.RDU and its kin, "
            "and dated payments with pb.Discounting."
        )
    if options["weighting" if dated else "discount"] is not None:
        raise ValueError("weighting= is for lotteries, and discount= for dated payments.")
    if options["lapse"] and not is_choice:
        raise ValueError("lapse= is for choices. For stray equivalents, use noise='t'.")
    if options["separate"] and not prospect:
        raise ValueError("separate= gives losses their own parameters, which only pb.ProspectTheory has.")
    defaults = {"weighting": "goldstein_einhorn", "discount": "exponential", **preset}
    defaults["noise"] = "contextual" if is_choice else "normal"

    def form(key: str, kind: type[Form]) -> Any:
        return registry.find(kind, defaults[key] if options[key] is None else options[key])

    utility, noise = form("utility", Utility), form("noise", ChoiceNoise if is_choice else EquivalentNoise)
    if not dated:
        weighting = form("weighting", Weighting)
        twins = _twins(options["separate"], (*utility.names, *weighting.names)) if prospect else ()
        return Theory(utility, weighting, None, noise, options["lapse"], prospect, twins)
    if utility.domain == "positive" and is_choice and noise.uses_utility_range():
        raise ValueError(
            f"{noise.name.capitalize()} noise needs u(0), which {utility.name} lacks. "
            "Use utility='power', or another noise."
        )
    return Theory(utility, None, form("discount", Discount), noise, options["lapse"])


def _twins(separate: tuple[str, ...] | None, names: tuple[str, ...]) -> tuple[str, ...]:
    """Check ``separate=``. The default names pass even where the weighting lacks one."""
    for name in set(separate or ()) - {*names, *_TWINS}:
        raise unknown("parameter in separate=", name, names)
    return tuple(name for name in names if name in (_TWINS if separate is None else separate))


def _typical(columns: list[np.ndarray]) -> float:
    """Give the median of the rows' largest sizes."""
    largest = np.abs(np.column_stack(columns)).max(axis=1)
    return float(np.median(largest[largest > 0])) if largest.any() else 1.0


def _equation(text: str, latex: str, form: Form) -> tuple[str, str]:
    plain = form.text or f"{form.name}({', '.join(form.names)})"
    return text + plain, latex + form.latex if form.latex else ""
