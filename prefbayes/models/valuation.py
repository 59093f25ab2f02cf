"""From options and parameters to values and equivalents: the one place where a theory is applied.

Utility, weighting and discounting are each evaluated on a table of the distinct (parameters,
argument) pairs, from which rows look their values up. The same graph serves the sampler, with one
value per parameter, and predictions, with a trailing axis of draws.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pytensor.tensor as pt

from prefbayes.graphs import Tensor, shared, shared_index
from prefbayes.inputs.distinct import distinct
from prefbayes.inputs.options import Lottery, Options, extremes
from prefbayes.models.theories import Theory
from prefbayes.theory.forms import Form


@dataclass(frozen=True, eq=False)
class Varying:
    """A parameter's distinct values, and which one each row has; ``codes`` is None if all rows share one."""

    values: Tensor
    codes: np.ndarray | None = None

    def __getitem__(self, rows: np.ndarray) -> "Varying":
        return self if self.codes is None else Varying(self.values, self.codes[rows])


def codes_of(parameters: Iterable[Varying]) -> list[np.ndarray]:
    """List the codes of those parameters that vary."""
    return [parameter.codes for parameter in parameters if parameter.codes is not None]


@dataclass(frozen=True, eq=False)
class Rows:
    """Some rows' parameters, as tensors whose first axis is the row."""

    parameters: Mapping[str, Varying]
    batched: bool

    def __getitem__(self, rows: np.ndarray) -> "Rows":
        return Rows({name: parameter[rows] for name, parameter in self.parameters.items()}, self.batched)

    def data(self, column: np.ndarray) -> Tensor:
        """Hold one number per row."""
        return shared(column)[:, None] if self.batched else shared(column)

    def get(self, name: str) -> Tensor:
        """Give a parameter for each row."""
        parameter = self.parameters[name]
        if parameter.codes is None:
            return parameter.values
        return parameter.values[self._index(parameter.codes)]

    def arguments(self, form: Form, is_loss: Tensor = None) -> dict[str, Tensor]:
        """Give a form's parameters, with the ``_loss`` twins in the rows that are marked."""
        return {
            name: pt.switch(is_loss, self.get(f"{name}_loss"), self.get(name))
            if is_loss is not None and f"{name}_loss" in self.parameters
            else self.get(name)
            for name in form.names
        }

    def _index(self, codes: np.ndarray) -> Tensor:
        """Share one index between parameters that vary alike, so that a loop reads it once."""
        for known, index in self._indices:
            if np.array_equal(known, codes):
                return index
        self._indices.append((codes, shared_index(codes)))
        return self._indices[-1][1]

    @cached_property
    def _indices(self) -> list[tuple[np.ndarray, Tensor]]:
        return []


@dataclass(frozen=True, eq=False)
class _Table:
    """The distinct entries among some (rows, k) arguments, and where each argument finds its own."""

    rows: Rows
    argument: np.ndarray
    flag: Tensor
    index: np.ndarray

    def columns(self, values: Tensor) -> list[Tensor]:
        return [values[shared_index(column)] for column in self.index.T]


def _table(
    rows: Rows, names: Iterable[str], arguments: np.ndarray, flags: np.ndarray, constant: np.ndarray
) -> _Table:
    """Tabulate arguments. Where ``constant`` holds, the result is the same for everyone."""
    width, used = arguments.shape[1], {n for name in names for n in (name, f"{name}_loss")}
    varying = codes_of(parameter for name, parameter in rows.parameters.items() if name in used)
    owners = np.where(constant, -1, distinct(len(arguments), *varying)[1][:, None])
    flags = flags & ~constant
    first, index = distinct(arguments.size, arguments.ravel(), flags.ravel(), owners.ravel())
    return _Table(
        rows[first // width],
        arguments.ravel()[first],
        rows.data(flags.ravel()[first]),
        index.reshape(-1, width),
    )


def utilities(theory: Theory, rows: Rows, amounts: np.ndarray) -> list[Tensor]:
    """Value (rows, k) amounts, giving a tensor for each column."""
    form, is_loss = theory.utility, (amounts < 0) & theory.prospect
    table = _table(rows, [*form.names, "lambda"], amounts, is_loss, amounts == 0)
    is_zero = table.argument == 0
    size = rows.data(
        np.where(is_zero, theory.stake, np.abs(table.argument) if theory.prospect else table.argument)
    )
    utility = form.function(size, **table.rows.arguments(form, table.flag))
    if theory.prospect:
        utility *= pt.switch(table.flag, -_loss_multiplier(theory, table.rows), 1.0)
    return table.columns(utility * rows.data(1.0 - is_zero))


def weights(theory: Theory, rows: Rows, probabilities: np.ndarray, is_loss: np.ndarray) -> list[Tensor]:
    """Weight (rows, k) cumulative probabilities, giving a tensor for each column."""
    assert theory.weighting is not None
    probabilities = np.where(probabilities > 1e-3, probabilities.round(14), probabilities)  # 0.1 + 0.2 is 0.3
    table = _table(rows, theory.weighting.names, probabilities, is_loss, probabilities % 1 == 0)
    is_end = table.argument % 1 == 0
    interior = rows.data(np.where(is_end, 0.5, table.argument))
    weight = theory.weighting.function(interior, **table.rows.arguments(theory.weighting, table.flag))
    return table.columns(pt.switch(rows.data(is_end), rows.data(table.argument), weight))


def discounts(theory: Theory, rows: Rows, delays: np.ndarray) -> list[Tensor]:
    """Discount (rows, k) delays. A jump that all of two or more options share is divided out."""
    form = theory.discount
    assert form is not None
    jumps = (
        (delays > 0) & ((delays == 0).any(axis=1, keepdims=True) | (delays.shape[1] == 1)) & bool(form.jump)
    )
    table = _table(rows, [*form.names, *([form.jump.name] if form.jump else [])], delays, jumps, delays == 0)
    is_now = table.argument == 0
    factor = form.function(
        rows.data(np.where(is_now, theory.horizon, table.argument)), **table.rows.arguments(form)
    )
    if form.jump:
        factor *= pt.switch(table.flag, table.rows.get(form.jump.name), 1.0)
    return table.columns(pt.switch(rows.data(is_now), 1.0, factor))


def _loss_multiplier(theory: Theory, rows: Rows) -> Tensor:
    """Give lambda, rescaled under two curvatures so that it is -v(-x) / v(x) at the stated stake."""
    form, stake = theory.utility, shared(theory.stake)
    if not theory.has_two_curvatures:
        return rows.get("lambda")
    gain, loss = (form.function(stake, **rows.arguments(form, is_loss)) for is_loss in (None, np.True_))
    return rows.get("lambda") * gain / loss


@dataclass(frozen=True, eq=False)
class Valuation:
    """A theory applied to the options of some rows. It is the `Pair` that a choice rule sees."""

    theory: Theory
    options: Options
    rows: Rows

    @cached_property
    def values(self) -> Sequence[Tensor]:
        """Each option's subjective value."""
        utility = iter(self._utilities)
        return [sum(next(utility) * weight for weight in option) for option in self._decision_weights()]

    @cached_property
    def equivalents(self) -> Sequence[Tensor]:
        """The sure, immediate amount that is as good as each option."""
        options: Any = self.options
        return [
            self.rows.data(option.outcomes[:, 0]) if _is_sure(option) else self._inverse(value)
            for option, value in zip(options, self.values, strict=True)
        ]

    @cached_property
    def money_range(self) -> Tensor:
        """The highest outcome less the lowest; 1 between two equal sure amounts."""
        lowest, highest = extremes(self.options)
        return self.rows.data(highest - lowest + (highest == lowest))

    @cached_property
    def utility_range(self) -> Tensor:
        """The utility of the highest outcome less that of the lowest; 1 between two equal sure amounts."""
        lowest, highest = extremes(self.options)
        return self._utilities[-1] - self._utilities[-2] + self.rows.data(1.0 * (highest == lowest))

    @cached_property
    def _utilities(self) -> list[Tensor]:
        amounts = np.column_stack([*(option.outcomes for option in self.options), *extremes(self.options)])
        return utilities(self.theory, self.rows, amounts)

    def _decision_weights(self) -> list[list[Tensor]]:
        """Give what multiplies the utility of each slot of each option."""
        options: Any = self.options
        if self.theory.discount:
            delays = np.column_stack([option.delay for option in options])
            return [[factor] for factor in discounts(self.theory, self.rows, delays)]
        risky = [option for option in options if not _is_sure(option)]
        if not risky:
            return [[1.0]] * len(options)
        chances, is_loss = (np.hstack(part) for part in zip(*map(self.theory.ranks, risky), strict=True))
        weighted = iter(weights(self.theory, self.rows, chances, is_loss))

        def differences(slots: int) -> list[Tensor]:
            if self.theory.prospect:
                return [next(weighted) - next(weighted) for _ in range(slots)]
            steps = [0.0, *(next(weighted) for _ in range(slots - 1)), 1.0]
            return [steps[slot + 1] - steps[slot] for slot in range(slots)]

        return [[1.0] if _is_sure(option) else differences(option.outcomes.shape[1]) for option in options]

    def _inverse(self, value: Tensor) -> Tensor:
        form, is_loss, sign = self.theory.utility, None, 1.0
        if self.theory.prospect:
            is_loss = value < 0
            value = pt.switch(is_loss, -value / _loss_multiplier(self.theory, self.rows), value)
            sign = pt.switch(is_loss, -1.0, 1.0)
        if form.domain == "nonnegative":
            sign, value = sign * (value > 0), pt.maximum(value, 1e-150)
        return sign * form.inverse(value, **self.rows.arguments(form, is_loss))


def _is_sure(option: Any) -> bool:
    return isinstance(option, Lottery) and option.outcomes.shape[1] == 1
