"""From values to answers: the likelihood, collapsed for the sampler or row by row, and simulation."""

import functools
from dataclasses import dataclass
from typing import Any

import numpy as np
import pytensor.tensor as pt

from prefbayes.graphs import Tensor, evaluate, once_per_value, shared, shared_index
from prefbayes.inputs.distinct import distinct
from prefbayes.inputs.options import Options, stimuli
from prefbayes.models.theories import Theory
from prefbayes.models.valuation import Rows, Valuation, codes_of
from prefbayes.theory.forms import ChoiceNoise, EquivalentNoise
from prefbayes.theory.numerics import log_cdf_and_complement, log_mass_between


def total_log_likelihood(theory: Theory, options: Options, rows: Rows, answers: np.ndarray) -> Tensor:
    """Sum the log-likelihood, valuing each stimulus once for each set of parameters that meets it."""
    # With subjects varying fastest, neighbouring rows add to different gradients and needn't wait in turn.
    first, cells = distinct(len(answers), stimuli(options)[1], *codes_of(rows.parameters.values()))
    cut: Any = [option[first] for option in options]
    valuation, counts, noise = (
        Valuation(theory, cut, rows[first]),
        np.bincount(cells).astype(float),
        theory.noise,
    )
    if isinstance(noise, ChoiceNoise):
        chose_a = np.bincount(cells, answers)
        log_a, log_b = _log_probabilities(valuation)
        terms = shared(chose_a) * log_a + shared(counts - chose_a) * log_b
    elif noise.quadratic and answers.ndim == 1:
        means = np.bincount(cells, answers) / counts
        scatter = np.sqrt(np.bincount(cells, (answers - means[cells]) ** 2) / counts)
        errors = _Errors.of(valuation)
        # A quadratic's mean over the answers is its value at their mean, plus a term in their scatter.
        excess = errors.standard(errors.in_scales(shared(scatter))) - errors.standard(0.0)
        terms = shared(counts) * (errors.log_likelihood(means) + excess)
    else:
        kept, copies = distinct(len(cells), cells, *answers.reshape(len(cells), -1).T)
        terms = shared(np.bincount(copies).astype(float)) * _Errors.of(valuation)[cells[kept]].log_likelihood(
            answers[kept]
        )
    return once_per_value(terms.sum())


def _log_probabilities(valuation: Valuation) -> tuple[Tensor, Tensor]:
    """Give the log probabilities of choosing A and B."""
    noise, rows = valuation.theory.noise, valuation.rows
    attentive = log_cdf_and_complement(noise.tails, noise.function(valuation, **rows.arguments(noise)))
    if not valuation.theory.lapse:
        return attentive
    lapse = rows.get("lapse")
    log_a, log_b = (pt.log(lapse / 2 + (1 - lapse) * pt.exp(side)) for side in attentive)
    return log_a, log_b


@dataclass(frozen=True, eq=False)
class _Errors:
    """The law of some rows' stated equivalents."""

    noise: Any
    rows: Rows
    location: Tensor
    money_range: Tensor

    @classmethod
    def of(cls, valuation: Valuation) -> "_Errors":
        return cls(valuation.theory.noise, valuation.rows, valuation.equivalents[0], valuation.money_range)

    def __getitem__(self, rows: np.ndarray) -> "_Errors":
        index = shared_index(rows)
        return _Errors(self.noise, self.rows[rows], self.location[index], self.money_range[index])

    def standard(self, z: Tensor) -> Tensor:
        return self.noise.function(z, **self.rows.arguments(self.noise))

    def in_scales(self, money: Tensor) -> Tensor:
        return money * (1 / self.money_range) * (1 / self.rows.get("sigma"))

    def log_likelihood(self, answers: np.ndarray) -> Tensor:
        if answers.ndim == 1:
            z = self.in_scales(self.rows.data(answers) - self.location)
            return self.standard(z) - pt.log(self.rows.get("sigma")) - pt.log(self.money_range)
        is_open = np.isinf(answers)
        ends = np.where(is_open, answers[:, ::-1], answers)
        lower, upper = (self.in_scales(self.rows.data(end) - self.location) for end in ends.T)
        tails = functools.partial(self.noise.tails, **self.rows.arguments(self.noise))
        return log_mass_between(tails, lower, upper, *map(self.rows.data, is_open.T))


@dataclass(frozen=True, eq=False)
class DecisionResponse:
    """The `Response` of a decision model. Its valuation has a trailing axis of draws."""

    valuation: Valuation
    draws: int

    def mean(self) -> np.ndarray:
        """Give the probability of A, or the model's equivalent."""
        if isinstance(self.valuation.theory.noise, ChoiceNoise):
            return self._arrays(pt.exp(_log_probabilities(self.valuation)[0]))[0]
        return self._arrays(self.valuation.equivalents[0])[0]

    def log_likelihood(self, answers: np.ndarray) -> np.ndarray:
        """Give each answer's log density or mass."""
        if isinstance(self.valuation.theory.noise, ChoiceNoise):
            chose_a = self.valuation.rows.data(answers == 1)
            return self._arrays(pt.switch(chose_a, *_log_probabilities(self.valuation)))[0]
        return self._arrays(_Errors.of(self.valuation).log_likelihood(answers))[0]

    def sample(self, rng: np.random.Generator) -> np.ndarray:
        """Draw choices, or equivalents with their noise."""
        noise, rows, mean = self.valuation.theory.noise, self.valuation.rows, self.mean()
        if not isinstance(noise, EquivalentNoise):
            return (rng.random(mean.shape) < mean).astype(float)
        scale, *shapes = self._arrays(
            rows.get("sigma") * self.valuation.money_range, *rows.arguments(noise).values()
        )
        return mean + scale * noise.sample(rng, mean.shape, **dict(zip(noise.names, shapes, strict=True)))

    def values(self) -> dict[str, np.ndarray]:
        """Give each option's subjective value and its equivalent."""
        valuation, options = self.valuation, list[Any](self.valuation.options)
        suffixes = ["_a", "_b"] if len(options) == 2 else [""]
        names = [f"{quantity}{suffix}" for quantity in ("value", "equivalent") for suffix in suffixes]
        # Each is valued alone, since a choice between two delayed payments divides beta out.
        alone = [Valuation(valuation.theory, [option], valuation.rows) for option in options]
        tensors = [*(each.values[0] for each in alone), *(each.equivalents[0] for each in alone)]
        return dict(zip(names, self._arrays(*tensors), strict=True))

    def _arrays(self, *tensors: Tensor) -> list[np.ndarray]:
        shape = (len(self.valuation.options[0].outcomes), self.draws)
        return [np.broadcast_to(array, shape).T for array in evaluate(*tensors)]
