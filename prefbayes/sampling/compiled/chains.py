"""Run nutpie's NUTS on a compiled density, each chain from a point of our choosing."""

import functools
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numba
import numpy as np
from numba import types

from prefbayes.sampling import interruption
from prefbayes.sampling.compiled.kernel import Density

_STATISTICS = {
    "diverging": "diverging",
    "energy": "energy",
    "depth": "tree_depth",
    "maxdepth_reached": "reached_max_treedepth",
    "n_steps": "n_steps",
    "step_size": "step_size",
    "mean_tree_accept": "acceptance_rate",
}


@dataclass(frozen=True)
class Chain:
    """The last points of a run, one a row, and the sampler's statistics for them."""

    points: np.ndarray
    stats: dict[str, np.ndarray]

    def joined(self, later: "Chain", thin: int) -> "Chain":
        """Add the run that continued this one, and keep one iteration in every ``thin``."""
        stats = {
            name: np.concatenate([values, later.stats[name]])[::thin] for name, values in self.stats.items()
        }
        return Chain(np.concatenate([self.points, later.points])[::thin].copy(), stats)


@dataclass(frozen=True)
class ChainPool:
    """Runs chains side by side, reports their progress, and stops them all when told to."""

    threads: ThreadPoolExecutor
    advance: Callable[[int], object]

    def run(
        self, density: Density, starts: np.ndarray, seeds: Sequence[int], keep: int, **options: Any
    ) -> list[Chain]:
        """Run a chain from each start, and return the last ``keep`` iterations of each."""
        models = [_as_nutpie_model(density, start) for start in starts]
        return list(self.threads.map(functools.partial(self._chain, keep=keep, **options), models, seeds))

    def _chain(self, model: Any, seed: int, keep: int, **options: Any) -> Chain:
        import nutpie

        reported, latest = 0, [0]

        def note(progress: Any) -> None:
            latest[0] = progress[0].finished_draws

        sampler = nutpie.sample(
            model, chains=1, cores=1, seed=int(seed), progress_bar=False, progress_callback=note,
            blocking=False, return_raw_trace=True, **options,
        )  # fmt: skip
        while not interruption.abandoned():
            try:
                (draws,), (stats,) = sampler.wait(timeout=0.1).get_arrow_trace()
            except TimeoutError:
                self.advance(-reported + (reported := latest[0]))
            else:
                self.advance(draws.num_rows - reported)
                return _read(draws, stats, keep)
        sampler.cancel()
        raise InterruptedError


@contextmanager
def chain_pool(cores: int, advance: Callable[[int], object]) -> Iterator[ChainPool]:
    """Provide a pool whose chains end with the block, as they must after Ctrl-C."""
    with interruption.scope() as join:
        threads = ThreadPoolExecutor(cores, initializer=join)
        try:
            yield ChainPool(threads, advance)
        finally:
            threads.shutdown(wait=False, cancel_futures=True)


def _read(draws: Any, stats: Any, keep: int) -> Chain:
    import pyarrow

    points = pyarrow.array(draws.column("x")).flatten().to_numpy().reshape(draws.num_rows, -1)
    columns = {ours: pyarrow.array(stats.column(theirs)) for theirs, ours in _STATISTICS.items()}
    return Chain(points[-keep:].copy(), {name: np.array(column)[-keep:] for name, column in columns.items()})


def _as_nutpie_model(density: Density, start: np.ndarray) -> Any:
    """Fill in the record that nutpie's own compiler returns; it has no other door for a C callback."""
    from nutpie.compile_pymc import CompiledPyMCModel

    size = len(start)
    return CompiledPyMCModel(
        compiled_logp_func=density.callback,
        compiled_expand_func=_keep_position(),
        initial_point_func=lambda _seed: start.copy(),
        user_data=density.table,
        n_expanded=size,
        shape_info=(["x"], [slice(0, size)], [(size,)]),
        logp_func=density,
        expand_func=None,
        shared_data={},
        shared_var_keys={},
        dims={},
        _n_dim=size,
        _shapes={"x": (size,)},
        _coords={},
    )


def _copy(size: Any, _expanded: Any, position: Any, out: Any, _table: Any) -> int:
    for i in range(size):
        out[i] = position[i]
    return 0


@functools.cache
def _keep_position() -> Any:
    doubles = types.CPointer(types.float64)
    return numba.cfunc(types.int64(types.uint64, types.uint64, doubles, doubles, types.voidptr), cache=True)(
        _copy
    )
