"""Changes of coordinates, as compiled layers around a log density.

Each layer maps its own coordinates to those of the density inside it, adds the log Jacobian, and
pulls the gradient back. The result is exact whatever the layer's constants; good constants make
the posterior look like independent standard normals, on which NUTS is at its best.
"""

import functools
from dataclasses import dataclass
from typing import Any

import numba
import numpy as np
from numba import carray
from numba.extending import intrinsic

from prefbayes.sampling.kernel import SIGNATURE, Density, pointer

jit = functools.partial(numba.njit, cache=True, error_model="numpy", fastmath={"reassoc", "contract"})


@functools.cache
def _compiled(callback: Any) -> Any:
    return numba.cfunc(SIGNATURE, cache=True, error_model="numpy", fastmath={"reassoc", "contract"})(callback)


def wrap(inner: Density, callback: Any, sizes: tuple[int, ...], arrays: list[np.ndarray]) -> Density:
    """Put a layer around a density. Its table holds the inner density, the sizes, then the arrays."""
    arrays = [np.ascontiguousarray(array) for array in arrays]
    table = [inner.callback.address, inner.table.ctypes.data, *sizes, *(a.ctypes.data for a in arrays)]
    return Density(_compiled(callback), np.array(table, dtype=np.int64), [inner, *arrays])


@intrinsic
def call_inner(_context: Any, table: Any, position: Any, gradient: Any, density: Any) -> Any:
    """Call the density whose callback and table are the first two entries of a layer's table."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        from llvmlite import ir

        entries = [builder.load(builder.gep(args[0], [ir.IntType(32)(i)])) for i in (0, 1)]
        x, slopes = (context.make_array(signature.args[i])(context, builder, args[i]) for i in (1, 2))
        arguments = [x.nitems, x.data, slopes.data, args[3], builder.inttoptr(entries[1], args[0].type)]
        kind = ir.FunctionType(ir.IntType(64), [argument.type for argument in arguments])
        return builder.call(builder.inttoptr(entries[0], kind.as_pointer()), arguments)

    return numba.int64(table, position, gradient, density), generate


@dataclass(frozen=True)
class Whitening:
    """A linear map of some coordinates, ``centre + factor @ z``: what QR does for a regression."""

    where: np.ndarray
    centre: np.ndarray
    factor: np.ndarray

    def around(self, inner: Density) -> Density:
        """Return the density of the whitened coordinates."""
        return wrap(inner, _whitened, (len(self.where),), [self.where, self.centre, self.factor])

    def forward(self, points: np.ndarray) -> np.ndarray:
        """Map whitened points, one a row, to the inner coordinates."""
        points = points.copy()
        points[:, self.where] = self.centre + points[:, self.where] @ self.factor.T
        return points

    def inverse(self, points: np.ndarray) -> np.ndarray:
        """Whiten points, one a row."""
        points = points.copy()
        points[:, self.where] = np.linalg.solve(self.factor, (points[:, self.where] - self.centre).T).T
        return points


def _whitened(size: Any, position: Any, gradient: Any, density: Any, table: Any) -> int:
    count = table[2]
    where = carray(pointer(table[3]), count, np.int64)
    centre = carray(pointer(table[4]), count, np.float64)
    factor = carray(pointer(table[5]), (count, count), np.float64)
    x, free, pulled = np.empty(size), np.empty(count), np.empty(count)
    for i in range(size):
        x[i] = position[i]
    for i in range(count):
        free[i], pulled[i] = position[where[i]], 0.0
    for i in range(count):
        total = centre[i]
        for j in range(count):
            total += factor[i, j] * free[j]
        x[where[i]] = total
    rejected = call_inner(table, x, carray(gradient, size), density)
    for i in range(count):
        slope = gradient[where[i]]
        for j in range(count):
            pulled[j] += factor[i, j] * slope
    for i in range(count):
        gradient[where[i]] = pulled[i]
    return rejected
