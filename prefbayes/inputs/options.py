"""The options that subjects were shown, as arrays with a row per answer."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from prefbayes.inputs.distinct import distinct


@dataclass(frozen=True, eq=False)
class Lottery:
    """Outcomes from best to worst, (rows, slots). An unused slot repeats an outcome, with probability 0."""

    outcomes: np.ndarray
    probabilities: np.ndarray

    @classmethod
    def ranked(cls, outcomes: np.ndarray, probabilities: np.ndarray) -> Self:
        """Sort the slots, merge ties, and rescale each row's probabilities to add to 1."""
        outcomes, probabilities = _sorted(outcomes, probabilities)
        for slot in range(outcomes.shape[1] - 1, 0, -1):
            tied = outcomes[:, slot] == outcomes[:, slot - 1]
            probabilities[tied, slot - 1] += probabilities[tied, slot]
            probabilities[tied, slot] = 0
        outcomes, probabilities = _sorted(outcomes, probabilities)
        return cls(outcomes, probabilities / probabilities.sum(axis=1, keepdims=True))

    def __getitem__(self, rows: np.ndarray) -> "Lottery":
        return Lottery(self.outcomes[rows], self.probabilities[rows])

    @property
    def columns(self) -> list[np.ndarray]:
        """The numbers that tell one row's option from another's."""
        return [*self.outcomes.T, *self.probabilities.T]

    @property
    def span(self) -> np.ndarray:
        """The amounts that a row's range must cover."""
        return self.outcomes

    @property
    def expected_value(self) -> np.ndarray:
        """The mean outcome."""
        return (self.outcomes * self.probabilities).sum(axis=1)

    @property
    def delay(self) -> np.ndarray:
        """When it is paid, which is now."""
        return np.zeros(len(self.outcomes))

    def cumulative(self, from_worst: bool = False) -> np.ndarray:
        """Give the probability of the first 0, 1, ... slots, or of all the later ones: (rows, slots + 1).

        As a ratio, a certain event gets exactly 1 whatever the rounding.
        """
        ordered = self.probabilities[:, ::-1] if from_worst else self.probabilities
        totals = np.pad(ordered.cumsum(axis=1), [(0, 0), (1, 0)])
        shares = totals / totals[:, -1:]
        return shares[:, ::-1] if from_worst else shares

    def chance_of_at_least(self, amounts: np.ndarray) -> np.ndarray:
        """Give P(X >= x) for (rows, k) amounts."""
        return ((self.outcomes[:, None, :] >= amounts[..., None]) * self.probabilities[:, None, :]).sum(
            axis=2
        )


def _sorted(outcomes: np.ndarray, probabilities: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Order the possible outcomes from best to worst, and follow them with the unused slots."""
    possible = probabilities > 0
    worst = np.where(possible, outcomes, np.inf).min(axis=1, keepdims=True)
    order = np.argsort(np.where(possible, -outcomes, np.inf), axis=1, kind="stable")
    outcomes, probabilities = np.where(possible, outcomes, worst), np.where(possible, probabilities, 0.0)
    return np.take_along_axis(outcomes, order, 1), np.take_along_axis(probabilities, order, 1)


@dataclass(frozen=True, eq=False)
class Payment:
    """An amount after a delay."""

    amount: np.ndarray
    delay: np.ndarray

    def __getitem__(self, rows: np.ndarray) -> "Payment":
        return Payment(self.amount[rows], self.delay[rows])

    @property
    def outcomes(self) -> np.ndarray:
        """The amount, as a lottery's one slot."""
        return self.amount[:, None]

    @property
    def expected_value(self) -> np.ndarray:
        """The amount."""
        return self.amount

    @property
    def columns(self) -> list[np.ndarray]:
        """The numbers that tell one row's option from another's."""
        return [self.amount, self.delay]

    @property
    def span(self) -> np.ndarray:
        """The amounts that a row's range must cover: discounting can bring a payment down to nothing."""
        return np.column_stack([self.amount, np.zeros(len(self.amount))])


type Options = Sequence[Lottery] | Sequence[Payment]


def extremes(options: Options) -> tuple[np.ndarray, np.ndarray]:
    """Give the two ends of each row's range."""
    amounts = np.hstack([option.span for option in options])
    return amounts.min(axis=1), amounts.max(axis=1)


def dates(options: Options) -> np.ndarray:
    """Give each row's two dates. A lottery is paid now, and so is a stated equivalent."""
    delays = np.column_stack([option.delay for option in options])
    return np.pad(delays, [(0, 0), (0, 2 - len(options))])


def stimuli(options: Options, *also: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Find the distinct rows of what was shown, and of any further codes; see `distinct`."""
    return distinct(
        len(options[0].outcomes), *also, *(column for option in options for column in option.columns)
    )


def dominates(a: Lottery | Payment, b: Lottery | Payment) -> np.ndarray:
    """Mark the rows in which anyone who likes money, and likes it soon, prefers A."""
    if isinstance(a, Payment) and isinstance(b, Payment):
        return (a.amount > b.amount) & (a.delay <= b.delay) & (b.amount >= 0)
    assert isinstance(a, Lottery) and isinstance(b, Lottery)
    amounts = np.hstack([a.outcomes, b.outcomes])
    lead = a.chance_of_at_least(amounts) - b.chance_of_at_least(amounts)
    return (lead > -1e-9).all(axis=1) & (lead > 1e-9).any(axis=1)
