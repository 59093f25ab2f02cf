"""Tools for PyTensor graphs: evaluate one with NumPy, split off its data, and name its structure."""

import hashlib
import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import pytensor
import pytensor.tensor as pt
from pytensor.compile.mode import Mode
from pytensor.graph.basic import Constant, Variable
from pytensor.graph.replace import vectorize_graph
from pytensor.graph.traversal import toposort
from pytensor.link.numba.cache import hash_from_pickle_dump

type Tensor = Any

# NumPy's vectorised functions are as fast as compiled loops on whole posteriors, and need no compiling.
NUMPY = Mode(linker="py", optimizer=None)


def numpy_function(inputs: Sequence[Tensor], outputs: Sequence[Tensor]) -> Callable[..., list[np.ndarray]]:
    """Turn a graph into a function of arrays, without compiling."""
    function = pytensor.function(inputs, list(outputs), mode=NUMPY, on_unused_input="ignore")
    # Both branches of a switch are evaluated, so the discarded one may overflow.
    return np.errstate(all="ignore")(function)


def evaluate(*outputs: Tensor) -> list[np.ndarray]:
    """Evaluate graphs that have no free inputs."""
    return numpy_function([], [pt.as_tensor(output) for output in outputs])()


def evaluate_draws(outputs: Sequence[Tensor], draws: Mapping[Tensor, np.ndarray]) -> list[np.ndarray]:
    """Evaluate graphs at every draw of their inputs, which share their leading axes."""
    if not outputs:
        return []
    inputs = [
        pt.tensor(dtype=v.dtype, shape=(None,) * (x.ndim - v.ndim) + v.type.shape) for v, x in draws.items()
    ]
    batched = vectorize_graph(list(outputs), dict(zip(draws, inputs, strict=True)))
    results = numpy_function(inputs, batched)(*draws.values())
    variable, values = next(iter(draws.items()))
    lead = values.shape[: values.ndim - variable.ndim]
    return [
        result if result.ndim > output.ndim else np.broadcast_to(result, lead + result.shape).copy()
        for result, output in zip(results, outputs, strict=True)
    ]


def draw_forward(variables: Sequence[Tensor], shape: tuple[int, ...], seed: int) -> list[np.ndarray]:
    """Draw random variables jointly, giving each result the leading ``shape``."""
    from pymc.pytensorf import compile as compile_random

    if not variables:
        return []
    draw = compile_random([], list(variables), random_seed=seed, mode=NUMPY)
    with np.errstate(all="ignore"):
        columns = zip(*(draw() for _ in range(math.prod(shape))), strict=True)
    return [np.reshape(column, shape + np.shape(column[0])) for column in columns]


def data_frontier(output: Tensor, parameters: Sequence[Tensor]) -> list[Tensor]:
    """Find the largest parts of a graph that depend on data and on no parameter.

    They can be worked out once, so a compiled gradient need never take the log of a payoff or
    normalise a prior, whoever wrote the formula.
    """
    varying, from_data = set(parameters), set()
    frontier: dict[Variable, None] = {}
    for node in toposort([output]):
        from_data.update(i for i in node.inputs if i.owner is None and not isinstance(i, Constant))
        if varying.intersection(node.inputs):
            varying.update(node.outputs)
            frontier.update(dict.fromkeys(i for i in node.inputs if i in from_data and i not in varying))
        elif from_data.intersection(node.inputs):
            from_data.update(node.outputs)
    return list(frontier)


def structure_key(output: Tensor, inputs: Sequence[Tensor]) -> str:
    """Hash what a graph computes from its inputs. Names and the inputs' values don't enter."""
    number = {variable: position for position, variable in enumerate(inputs)}
    steps: list[object] = [str(variable.type) for variable in inputs]
    for node in toposort([output], blockers=inputs):
        operands = [number[i] if i in number else (str(i.type), _content(i.data)) for i in node.inputs]
        steps.append((_operation(node.op), operands))
        number.update({variable: len(number) + i for i, variable in enumerate(node.outputs)})
    return hashlib.sha256(repr(steps).encode()).hexdigest()[:32]


def _content(value: object) -> object:
    return (value.shape, hashlib.sha256(value.tobytes()).digest()) if isinstance(value, np.ndarray) else value


def _operation(op: Any) -> str:
    """Describe an operation by the properties that PyTensor compares, or else by all of its state."""
    if (
        hasattr(op, "__props__")
        and not hasattr(op, "fgraph")
        and not hasattr(getattr(op, "scalar_op", op), "fgraph")
    ):
        return f"{type(op).__qualname__}{[str(getattr(op, name)) for name in op.__props__]}"
    return hash_from_pickle_dump(op)
