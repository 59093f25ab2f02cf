"""An equivalent that is only known to lie between two amounts, as from a price list."""

from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from prefbayes.answers.base import Outcome
from prefbayes.answers.equivalent import Equivalent, in_scales
from prefbayes.graphs import Tensor
from prefbayes.inputs import price_lists, table
from prefbayes.inputs.tasks import require
from prefbayes.parameters.rows import RowParameters
from prefbayes.theory.forms import Pair
from prefbayes.theory.numerics import log_mass_between


class Interval(Equivalent):
    """The answer is the pair of rungs around a noisy equivalent."""

    def read(self, frame: pd.DataFrame) -> Outcome:
        """Read (rows, 2) ends."""
        label, ends, answers = self.task.label, self.task.answers, np.full((len(frame), 2), np.nan)
        if not self.is_unanswered(frame):
            answers = np.column_stack([table.evaluate(end, frame, allow_infinite=True) for end in ends])
        lower, upper = answers.T
        remedy = "An exact answer belongs in 'y ~ ...'."
        require(lower >= upper, frame, f"The lower end of {label} is not below the upper", remedy)
        require(np.isinf(answers).all(1), frame, f"Both ends of {label} are open", "Leave such rows empty.")
        # Dropping these as gaps would remove just the subjects who never switch.
        remedy = "Write an open end as -inf or inf, or leave both ends empty."
        require(np.isnan(lower) != np.isnan(upper), frame, f"Only one end of {label} is given", remedy)
        return Outcome(label, self.task.answer_columns, answers, False, kind="interval")

    def write(self, frame: pd.DataFrame, sampled: np.ndarray) -> dict[str, Any]:
        """Write the rungs around each sampled equivalent."""
        ends = price_lists.bracket(sampled, self.read_options(frame), self.read(frame).answers)
        return super().write(frame, np.array(ends))

    def log_probability(self, signal: Pair, rows: RowParameters, answers: np.ndarray) -> Tensor:
        """Give the log probability of each interval."""
        is_open = np.isinf(answers)
        ends = np.where(is_open, answers[:, ::-1], answers)
        lower, upper = (in_scales(signal, rows, rows.data(end) - signal.equivalents[0]) for end in ends.T)
        tails = partial(self.noise.tails, **rows.named(self.noise.names))
        return log_mass_between(tails, lower, upper, *map(rows.data, is_open.T))
