"""A linear predictor: its coefficients and group effects, their priors, and its value in any rows."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt

from prefbayes.graphs import Tensor, shared
from prefbayes.inputs.covariates import Design, GroupTerm
from prefbayes.models.priors import Distribution, Numbers, Slot, declare, distribution
from prefbayes.results import rows
from prefbayes.results.posterior import Draws, draw_count, stored_name
from prefbayes.sampling.nuts import Effect
from prefbayes.theory.supports import POSITIVE

type Slots = Mapping[str, Slot]

INTERNAL = "(internal) "
"""Starts the name of a free variable that only serves the sampler, and is left out of the posterior."""

PRIOR_WIDTH = 2.5


@dataclass(frozen=True)
class Scaling:
    """What an equation's default priors are scaled to.

    Attributes
    ----------
    intercept
        The prior of the intercept at the predictors' means.
    location, unit
        The centre and the spread of the linear predictor.
    sd_scale, sd_nu
        The half-t prior of a group intercept's sd.
    """

    intercept: Distribution
    location: float
    unit: float
    sd_scale: float
    sd_nu: float


@dataclass(frozen=True)
class Coefficient:
    """A term's coefficient; a vector, with labels, if the term is a factor or a basis."""

    name: str
    columns: tuple[int, ...]
    labels: tuple[str, ...] | None

    @property
    def dims(self) -> tuple[str, ...]:
        """Its dimension in the posterior, if it has one."""
        return () if self.labels is None else (stored_name(f"{self.name}_dim"),)

    def per_column(self, values: Numbers) -> np.ndarray:
        """Give a constant of its prior for each of its columns."""
        size = len(self.columns)
        if np.size(values) not in (1, size):
            raise ValueError(f"The prior of {self.name} has {np.size(values)} values, but needs 1 or {size}.")
        return np.broadcast_to(values, size)


@dataclass(frozen=True)
class Batch:
    """The columns whose priors are of one kind. They make one vector in PyMC.

    So every formula with the same kinds of prior has the same graph, and shares its compiled code.
    """

    slot: Slot
    columns: list[int]


@dataclass(frozen=True, eq=False)
class Equation:
    """One formula's linear predictor.

    Attributes
    ----------
    design : Design
    frame : DataFrame
        The rows that it is fitted to.
    prefix : str
        Starts the name of each quantity.
    centred : bool
        Whether the intercept's prior is at the predictors' means. The predictors are then measured
        from those means everywhere, and the raw intercept is derived.
    reserved : collection of str
        Names that belong to other parameters. A predictor so named has its coefficient in ``b_name``.
    """

    design: Design
    frame: pd.DataFrame
    prefix: str
    centred: bool
    reserved: Collection[str]

    @cached_property
    def coefficients(self) -> list[Coefficient]:
        """Each term's coefficient, under the name of its prior."""
        coefficients, every_label = [], self.design.labels
        for term, columns in self.design.terms.items():
            labels = tuple(every_label[column] for column in columns)
            if len(set(labels)) < len(labels):
                labels = tuple(self.design.names[column] for column in columns)
            name = f"b_{term}" if term in self.reserved else term
            if term == "Intercept" and self.centred:
                name = "Intercept_centered"
            coefficients.append(Coefficient(self.prefix + name, columns, labels if any(labels) else None))
        return coefficients

    @property
    def slopes(self) -> list[Coefficient]:
        """The coefficients other than the intercept."""
        return self.coefficients[self.design.has_intercept :]

    @property
    def reported(self) -> list[str]:
        """The raw intercept, the slopes and the groups' sds."""
        intercept = [f"{self.prefix}Intercept"] if self.design.has_intercept else []
        return [*intercept, *(slope.name for slope in self.slopes), *map(self.sd_name, self.design.groups)]

    @cached_property
    def origin(self) -> np.ndarray:
        """The point from which each column is measured."""
        means = self.design.matrix(self.frame).mean(axis=0)
        return means * (np.arange(len(means)) > 0) * self.centred

    @cached_property
    def x(self) -> np.ndarray:
        """The design matrix of the rows fitted, measured from `origin`."""
        return self.matrix(self.frame)

    def matrix(self, frame: pd.DataFrame) -> np.ndarray:
        """Give the design matrix of any rows, measured from `origin`."""
        return self.design.matrix(frame) - self.origin

    def effect_name(self, group: GroupTerm) -> str:
        """Name a group term's effects."""
        return self.prefix + group.name

    def sd_name(self, group: GroupTerm) -> str:
        """Name a group term's sd."""
        return f"{self.effect_name(group)}_sigma"

    def describe(self) -> str:
        """Write the linear predictor in plain text."""
        names = list(self.design.terms)[self.design.has_intercept :]
        terms = [f"{self.prefix}Intercept"] * self.design.has_intercept
        terms += [f"b[{name}] {name}" for name in names]
        terms += [f"u[{group.name}]" for group in self.design.groups]
        return " + ".join(terms)

    def default_slots(self, scaling: Scaling) -> list[Slot]:
        """Scale priors to the data, so that no change of units changes a conclusion."""
        # Least squares can't give a coefficient beyond the response's spread over the spread that the
        # other columns leave to its own. A prior wider than that is weak even for year and its square.
        unit = scaling.unit if self.design.has_intercept else np.hypot(scaling.location, scaling.unit)
        widths = PRIOR_WIDTH * unit / _partial_spreads(self.x)
        scale = "at the predictors' means" if self.centred else "where all predictors are zero"
        slots = [
            Slot(c.name, scaling.intercept, scale=scale)
            for c in self.coefficients[: self.design.has_intercept]
        ]
        for slope in self.slopes:
            columns = list(slope.columns)
            alike = len(columns) == 1 or np.ptp(widths[columns]) < 0.9 * widths[columns].max()
            width = widths[columns].max() if alike else widths[columns]
            slots.append(Slot(slope.name, distribution("Normal", mu=0, sigma=width), scale="raw data"))
        for group in self.design.groups:
            width = scaling.sd_scale / _typical_size(group.values(self.frame))
            prior = distribution("HalfStudentT", nu=scaling.sd_nu, sigma=width)
            slots.append(Slot(self.sd_name(group), prior, POSITIVE, "raw data"))
        return slots

    def batches(self, slots: Slots) -> list[Batch]:
        """Gather the columns by the kind of their prior, fixed values being one kind."""
        kinds: dict[tuple[str, ...], list[tuple[Coefficient, Mapping[str, Numbers]]]] = {}
        for coefficient in self.coefficients:
            prior = slots[coefficient.name].prior
            name, args = (
                (prior.name, prior.args) if isinstance(prior, Distribution) else ("", {"value": prior})
            )
            kinds.setdefault((name, *sorted(args)), []).append((coefficient, args))
        batches = []
        for (name, *keys), members in sorted(kinds.items(), key=lambda kind: kind[0]):
            joined = {key: tuple(np.hstack([c.per_column(args[key]) for c, args in members])) for key in keys}
            label = f"{INTERNAL}{self.prefix}{name}({', '.join(keys)}) coefficients"
            slot = Slot(stored_name(label), Distribution(name, joined) if name else joined["value"])
            batches.append(Batch(slot, [column for c, _ in members for column in c.columns]))
        return batches

    def normal_prior(self, slots: Slots) -> tuple[np.ndarray, np.ndarray]:
        """Give each column's prior mean and precision, taking any prior but a normal one to be flat."""
        mean, precision = np.zeros((2, len(self.design.names)))
        for batch in self.batches(slots):
            prior = batch.slot.prior
            if not isinstance(prior, Distribution):
                mean[batch.columns], precision[batch.columns] = prior, np.inf
            elif prior.name == "Normal":
                mean[batch.columns] = prior.args.get("mu", 0)
                precision[batch.columns] = prior.args.get("tau", np.power(prior.args.get("sigma", 1.0), -2))
        return mean, precision

    def rough_fit(self, slots: Slots, y: np.ndarray) -> tuple[np.ndarray, float]:
        """Give least squares shrunk towards the normal priors, and the residual sd: a place to start."""
        coefficients, precision = self.normal_prior(slots)
        free = np.isfinite(precision)
        x, rest = self.x[:, free], y - self.x @ coefficients
        penalty = np.diag((y.std() or 1.0) * np.sqrt(precision[free]))
        coefficients[free] += least_squares(np.vstack([x, penalty]), np.append(rest, np.zeros(len(penalty))))
        return coefficients, float(np.sqrt(np.mean((y - self.x @ coefficients) ** 2))) or 1.0

    def declare(self, slots: Slots, y: np.ndarray) -> "Unknowns":
        """Add the coefficients and effects to the current PyMC model, starting near a rough fit to `y`."""
        start, spread = self.rough_fit(slots, y)
        batches = self.batches(slots)
        parts = [_declare_batch(batch, start[batch.columns]) for batch in batches]
        order = [column for batch in batches for column in batch.columns]
        vector = pt.concatenate(parts) if parts else shared(np.zeros(0))
        self._name_coefficients(slots, vector[np.argsort(order)])
        effects = []
        for group in self.design.groups:
            dim = _add_dimension(stored_name(f"{group.factor}__factor_dim"), group.levels)
            sd = declare_near(
                slots[self.sd_name(group)], spread / 2 / _typical_size(group.values(self.frame))
            )
            standard = pm.Normal(self._standard_name(group), dims=dim)
            effects.append(pm.Deterministic(stored_name(self.effect_name(group)), sd * standard, dims=dim))
        return Unknowns(self, order, vector, effects)

    def effects(self, slots: Slots) -> list[Effect]:
        """Tell the sampler which variables are group effects, and what scales them."""
        sds = {group: slots[self.sd_name(group)] for group in self.design.groups}
        return [
            Effect(self._standard_name(group), group.factor, None if sd.is_fixed else stored_name(sd.name))
            for group, sd in sds.items()
        ]

    def common_part(self, draws: Draws, frame: pd.DataFrame) -> np.ndarray:
        """Give the (draws, rows) linear predictor without the group effects."""
        count = draw_count(draws)
        coefficients = np.empty((count, len(self.design.names)))
        for coefficient in self.coefficients:
            coefficients[:, coefficient.columns] = draws[coefficient.name].reshape(count, -1)
        return coefficients @ self.matrix(frame).T

    def _standard_name(self, group: GroupTerm) -> str:
        return stored_name(INTERNAL + self.effect_name(group))

    def _name_coefficients(self, slots: Slots, vector: Tensor) -> None:
        for coefficient in self.coefficients:
            if slots[coefficient.name].is_fixed:
                continue
            first, last = coefficient.columns[0], coefficient.columns[-1]
            dims = [_add_dimension(dim, coefficient.labels or ()) for dim in coefficient.dims]
            pm.Deterministic(
                stored_name(coefficient.name), vector[first : last + 1] if dims else vector[first], dims=dims
            )
        if self.centred:
            raw = vector[0] - (vector * self.origin).sum()
            pm.Deterministic(stored_name(f"{self.prefix}Intercept"), raw)


@dataclass(frozen=True, eq=False)
class Unknowns:
    """An equation's tensors. ``vector`` holds the coefficients of the columns in ``order``."""

    equation: Equation
    order: list[int]
    vector: Tensor
    effects: list[Tensor]

    def at(self, positions: np.ndarray) -> Tensor:
        """Give the linear predictor of some of the rows fitted."""
        frame = self.equation.frame.iloc[positions]
        eta = self.vector @ shared(np.ascontiguousarray(self.equation.x[np.ix_(positions, self.order)].T))
        for group, effect in zip(self.equation.design.groups, self.effects, strict=True):
            eta += effect[shared(group.codes(frame))] * shared(group.values(frame))
        return eta

    def columns(self) -> np.ndarray:
        """Give the dense matrix that multiplies the coefficients and then the effects."""
        frame, groups = self.equation.frame, self.equation.design.groups
        indicators = [
            (g.codes(frame)[:, None] == range(len(g.levels))) * g.values(frame)[:, None] for g in groups
        ]
        return np.hstack([self.equation.x[:, self.order], *indicators])


def predict(
    equations: Sequence[Equation], draws: Draws, frame: pd.DataFrame, groups: rows.Groups
) -> list[np.ndarray]:
    """Give each equation's (draws, rows) linear predictor.

    A factor's effects are looked up together, so that a newcomer's are independent of each other.
    """
    etas = {equation: equation.common_part(draws, frame) for equation in equations}
    terms = [(equation, group) for equation in equations for group in equation.design.groups]
    for factor, levels in {group.factor: group.levels for _, group in terms}.items():
        own = [(equation, group) for equation, group in terms if group.factor == factor]
        names = [equation.effect_name(group) for equation, group in own]
        sds = np.column_stack([draws[equation.sd_name(group)] for equation, group in own])
        cholesky = sds[:, :, None] * np.eye(len(own))
        effects, codes = groups.effects(draws, names, cholesky, frame, factor, levels)
        for position, (equation, group) in enumerate(own):
            etas[equation] += effects[:, codes, position] * group.values(frame)
    return list(etas.values())


def residuals(unknowns: Sequence[Unknowns], responses: Sequence[np.ndarray]) -> list[Tensor]:
    """Give vectors whose sums of squares and products are those of the equations' residuals.

    That is all a normal likelihood needs. A QR decomposition leaves them as long as the design is
    wide, however many rows there are, unless so many groups make the design too wide to gain.
    """
    count = len(responses[0])
    designs = [each.equation.design for each in unknowns]
    width = max(len(design.names) + sum(len(group.levels) for group in design.groups) for design in designs)
    lookups = max(len(design.groups) for design in designs)
    if lookups and (width**2 > 8 * lookups * count or width * count > 10_000_000):
        return [shared(y) - each.at(np.arange(count)) for each, y in zip(unknowns, responses, strict=True)]
    blocks = [np.column_stack([y, each.columns()]).T for each, y in zip(unknowns, responses, strict=True)]
    distinct = {column.tobytes(): column for block in blocks for column in block}
    triangle = np.linalg.qr(np.column_stack(list(distinct.values())), mode="r")
    short = dict(zip(distinct, triangle.T, strict=True))
    shortened = [np.array([short[column.tobytes()] for column in block]) for block in blocks]
    return [
        shared(block[0]) - pt.concatenate([each.vector, *each.effects]) @ shared(block[1:])
        for each, block in zip(unknowns, shortened, strict=True)
    ]


def least_squares(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Solve least squares, whatever the columns' units, and with redundant columns too."""
    lengths = np.linalg.norm(x, axis=0).clip(1e-100)
    return (np.linalg.lstsq(x / lengths, y)[0].T / lengths).T


def declare_near(slot: Slot, start: float | np.ndarray, **shape: str) -> Tensor:
    """Declare a slot's variable, and start its chains at a given value if the prior allows that."""
    variable = declare(slot, **shape)
    if isinstance(slot.prior, Distribution):
        lower, upper = slot.prior.bounds
        if np.all((np.asarray(lower) < start) & (start < np.asarray(upper))):
            pm.modelcontext(None).set_initval(variable, start)
    return variable


def _declare_batch(batch: Batch, start: np.ndarray) -> Tensor:
    return declare_near(batch.slot, start, dims=_add_dimension(f"{batch.slot.name}_dim", range(len(start))))


def _add_dimension(name: str, labels: Collection[object]) -> str:
    pm.modelcontext(None).add_coord(name, list(labels))
    return name


def _typical_size(values: np.ndarray) -> float:
    return float(np.sqrt(np.mean(values**2))) or 1.0


def _partial_spreads(x: np.ndarray) -> np.ndarray:
    """Give the root mean square of what the other columns leave unexplained of each column."""
    lengths = np.linalg.norm(x, axis=0).clip(1e-100)
    inverse = np.linalg.pinv(np.linalg.qr(x / lengths, mode="r"), rtol=1e-11)
    return lengths / np.sqrt(len(x)) / np.maximum(np.linalg.norm(inverse, axis=1), 1)
