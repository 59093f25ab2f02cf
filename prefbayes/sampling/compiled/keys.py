"""Hashes of PyTensor graphs, under which compiled code and finished fits are kept."""

import hashlib
import uuid
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from pytensor.compile.builders import SymbolicOp
from pytensor.compile.ops import FromFunctionOp
from pytensor.graph.traversal import toposort
from pytensor.link.numba.cache import hash_from_pickle_dump

from prefbayes.graphs import Tensor, data_frontier, evaluate


def structure_key(output: Tensor, inputs: Sequence[Tensor]) -> str | None:
    """Hash what a graph computes from its inputs. Names and the inputs' values don't enter.

    A graph that runs a user's own code has no key, since no hash can see all that such code does.
    """
    number = {variable: position for position, variable in enumerate(inputs)}
    steps: list[object] = [str(variable.type) for variable in inputs]
    for node in toposort([output], blockers=inputs):
        if any(map(_runs_own_code, _nested(node.op))):
            return None
        operands = [number[i] if i in number else (str(i.type), _content(i.data)) for i in node.inputs]
        steps.append((_operation(node.op), operands))
        number.update({variable: len(number) + i for i, variable in enumerate(node.outputs)})
    return hashlib.sha256(repr(steps).encode()).hexdigest()[:32]


def fingerprint(output: Tensor, parameters: Sequence[Tensor]) -> str:
    """Hash a function of some parameters, with its data. One that has no key matches nothing."""
    data = data_frontier(output, parameters)
    parts = [
        structure_key(output, [*parameters, *data]) or uuid.uuid4(),
        *(_content(np.asarray(array)) for array in evaluate(*data)),
    ]
    return hashlib.sha256(repr(parts).encode()).hexdigest()


def _content(value: object) -> object:
    return (value.shape, hashlib.sha256(value.tobytes()).digest()) if isinstance(value, np.ndarray) else value


def _operation(op: Any) -> str:
    """Describe an operation by the properties that PyTensor compares, or else by all of its state."""
    if isinstance(op, SymbolicOp):  # such as logsumexp, which can't be pickled once it is differentiated
        return f"{type(op).__qualname__}{[structure_key(x, op.fgraph.inputs) for x in op.fgraph.outputs]}"
    if hasattr(op, "__props__") and not any(hasattr(part, "fgraph") for part in _nested(op)):
        return f"{type(op).__qualname__}{[str(getattr(op, name)) for name in op.__props__]}"
    return hash_from_pickle_dump(op)


def _nested(op: Any) -> Iterator[Any]:
    """Yield an operation, and those that it maps over arrays or holds in an inner graph."""
    yield op
    mapped = [getattr(op, name) for name in ("scalar_op", "core_op") if hasattr(op, name)]
    for inner in mapped + [node.op for node in (op.fgraph.apply_nodes if hasattr(op, "fgraph") else ())]:
        yield from _nested(inner)


def _runs_own_code(op: Any) -> bool:
    is_library = type(op).__module__.partition(".")[0] in ("pytensor", "pymc")
    return not is_library or isinstance(op, FromFunctionOp) or bool(getattr(op, "pullback_overrides", None))
