"""Ctrl-C reaches only the main thread. This passes it on to the threads that sample for it."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_SCOPES: ContextVar[tuple[threading.Event, ...]] = ContextVar("scopes", default=())


@contextmanager
def scope() -> Iterator[Callable[[], object]]:
    """Yield the initializer of a thread pool that must stop when this block, or an outer one, ends."""
    scopes = (*_SCOPES.get(), threading.Event())
    try:
        yield lambda: _SCOPES.set(scopes)
    finally:
        scopes[-1].set()


def abandoned() -> bool:
    """Tell whether no one is waiting for this thread's work any more."""
    return any(ended.is_set() for ended in _SCOPES.get())
