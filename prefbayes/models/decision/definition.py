"""A decision model underneath: one set of parameters, and the block of rows that they explain."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from prefbayes.answers.base import Response
from prefbayes.answers.task import TaskLaw
from prefbayes.core.blocks import Block
from prefbayes.core.definition import Definition
from prefbayes.core.implications import Implications
from prefbayes.draws import Draws
from prefbayes.graphs import Tensor, once_per_value
from prefbayes.parameters.rows import Lookup
from prefbayes.sampling.settings import Settings
from prefbayes.theory.forms import Equation


@dataclass(frozen=True, eq=False, kw_only=True)
class DecisionDefinition(Definition):
    """The definition of any theory on any task."""

    law: TaskLaw
    block: Block

    def log_likelihood(self, at: Lookup, answers: np.ndarray) -> Tensor:
        """Give the sampler the total over the scored rows."""
        cells = self.block[self.scored].cells(self.parameters.in_rows(at)[self.scored], answers)
        return once_per_value(sum(each.log_probability.sum() for each in cells))

    def respond(self, at: Lookup) -> Response:
        """Give the distribution of the answers to some rows, under each draw."""
        block = Block(self.law, self.law.read_options(at.frame))
        self.implications.require_estimated(block.options)
        return block.response(self.parameters.in_rows(at), len(at.frame))

    def own_equations(self) -> list[Equation]:
        """State the theory, and the law of the answers."""
        return [*self.law.preference.equations(len(self.block.options) > 1), *self.law.equations()]

    @cached_property
    def implications(self) -> Implications:
        """The curves and equivalents that its parameters imply."""
        return Implications(self.title, self.block, self.parameters)

    def complete(self, frame: pd.DataFrame) -> np.ndarray:
        """Mark the rows that have all that a prediction needs. An unused slot of a lottery is no gap."""
        present = frame[[*self.factors, *self.parameters.covariates]].notna().to_numpy(dtype=bool)
        return self.law.task.complete(frame) & present.all(axis=1)

    def findings(self, draws: Draws, statistics: object, settings: Settings) -> list[str]:
        """Say which estimates are on a link scale."""
        traits = [trait for trait in self.parameters.traits.values() if trait.predictor]
        links = ", ".join(trait.support.describe_link(trait.stem) for trait in traits)
        finding = f"Intercepts, slopes and _sd are on the scale of {links}. The rest are natural."
        return [finding] if links else []
