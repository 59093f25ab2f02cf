"""Tell a stuck chain from a slow one. Running longer helps only the second."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from prefbayes.sampling.compiled.chains import Chain, Statistics, Watch

_COLLAPSE = 20  # steps this many times shorter than those known to work
_WINDOW, _MOSTLY = 25, 0.8  # tuning dips as low for a few iterations, and recovers
_FROZEN_DRAWS, _FROZEN_RATE = 100, 0.05
_OUTGROWN = 0.25


@dataclass(frozen=True)
class Pace:
    """How a healthy chain moves on this posterior: the length of its steps, and their number."""

    step: float
    steps: float

    @classmethod
    def best_of(cls, runs: Sequence[Chain]) -> "Pace":
        """Take the pace of the run with the longest steps, since any number of the others may be stuck."""
        best = max(runs, key=_usual_step)
        return cls(_usual_step(best), float(best.stats["n_steps"].mean()))

    def aiming_at(self, target_accept: float) -> "Pace":
        """Allow for a rate other than warm-up's 0.8. Rejections grow as the square of the step."""
        factor = math.sqrt((1 - target_accept) / 0.2)
        return Pace(self.step * factor, self.steps / factor)

    @property
    def ample_depth(self) -> int:
        """A depth of tree that leaves a healthy chain room for twice its steps, or more."""
        return math.ceil(math.log2(self.steps + 1)) + 1

    def lags(self, chain: Chain) -> bool:
        """Tell whether a chain's steps have collapsed."""
        return _usual_step(chain) < self.step / _COLLAPSE

    def watch(self, tune: int) -> Watch:
        """Give up on a chain whose steps collapse in warm-up. What it goes on to draw has no say."""
        shortest = self.step / _COLLAPSE

        def suspect(step: Any, steps: Any) -> Any:
            # Tuning may shrink the metric instead of the step, and then only the number of steps shows it.
            return (step < shortest) | (steps > _COLLAPSE * self.steps)

        def fails(stats: Statistics) -> bool:
            crawling = suspect(stats["step_size"], stats["n_steps"]) & stats["reached_max_treedepth"]
            # The first draw shows the step that tuning settled on.
            settled_short = (stats["step_size"][tune : tune + 1] < shortest).any()
            return bool(settled_short or (_moving_mean(crawling[:tune], _WINDOW) >= _MOSTLY).any())

        return Watch(suspect, fails)

    def finds_stuck(self, chain: Chain, depth: int) -> bool:
        """Judge a chain's draws: its steps are tiny, it froze, or it keeps outgrowing ample trees."""
        outgrown = depth >= self.ample_depth and chain.stats["reached_max_treedepth"].mean() > _OUTGROWN
        return bool(self.lags(chain) or froze(chain) or outgrown)


def froze(chain: Chain) -> bool:
    """Tell whether a chain spent a long stretch refusing nearly every move."""
    return bool((_moving_mean(chain.stats["acceptance_rate"], _FROZEN_DRAWS) < _FROZEN_RATE).any())


def _usual_step(chain: Chain) -> float:
    return float(np.median(chain.stats["step_size"]))


def _moving_mean(values: np.ndarray, length: int) -> np.ndarray:
    totals = np.concatenate([[0], np.cumsum(values)])
    return (totals[length:] - totals[:-length]) / length
