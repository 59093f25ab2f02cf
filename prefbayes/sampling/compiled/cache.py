"""Numba's compiler, with a disk cache that can do no harm.

Numba's own cache raises if its files are damaged or can't be written, and the code that it loads
rounds differently from the code that it has just compiled.
"""

import hashlib
import os
import pickle
import sys
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import llvmlite
import numba
import platformdirs
import pymc
import pytensor
import scipy
from numba.core import caching, ccallback, codegen, compiler, dispatcher, serialize
from pytensor.link.numba.cache import CACHED_SRC_FUNCTIONS

# Compiled functions call into each other's files, so a change to any of them renews all.
_SOURCES = hashlib.sha256(
    b"".join(
        path.read_bytes()
        for folder in ("compiled", "coordinates")
        for path in sorted(Path(__file__).parent.with_name(folder).glob("*.py"))
    )
).hexdigest()
_TOOLS = [
    sys.implementation.cache_tag,
    *(tool.__version__ for tool in (llvmlite, numba, pymc, pytensor, scipy)),
]


def cache_folder() -> Path:
    """Return the folder of compiled models: ``PREFBAYES_CACHE``, or the user's cache folder."""
    return Path(os.environ.get("PREFBAYES_CACHE") or platformdirs.user_cache_dir("prefbayes")) / "compiled"


def cached_callback(function: Callable[..., Any], signature: Any, key: object = None, **options: Any) -> Any:
    """Do as ``numba.cfunc``. The key covers whatever the code depends on beyond our own sources."""
    callback = ccallback.CFunc(function, (signature.args, signature.return_type), {}, options, _Compiler)
    callback._cache = _CheckedCache(function.__name__, key)
    callback.compile()
    return callback


def cached_function(function: Callable[..., Any], **options: Any) -> Any:
    """Do as ``numba.njit``, for a function of this package."""
    compiled = numba.njit(function, pipeline_class=_Compiler, **options)
    compiled._cache = _CheckedCache(function.__name__, function.__module__)
    return compiled


@contextmanager
def caching_operations() -> Iterator[None]:
    """Keep PyTensor's single operations in this cache, not its own. One thread may enter at a time."""

    def choose(function: Callable[..., Any]) -> Any:
        key = CACHED_SRC_FUNCTIONS.get(function)
        return (
            _CheckedCache("operation", (function.__name__, key)) if key else caching.FunctionCache(function)
        )

    dispatcher.FunctionCache = choose
    try:
        yield
    finally:
        dispatcher.FunctionCache = caching.FunctionCache


class _CheckedCache(caching.NullCache):
    """One file for each compiled function, led by a checksum, since damaged machine code would crash."""

    def __init__(self, name: str, key: object) -> None:
        self.name, self.key = name, key

    def load_overload(self, signature: Any, context: Any) -> Any:
        context.refresh()
        # Whatever keeps a file from loading, such as an import that it needs, compiling will do.
        with suppress(Exception):
            content = self._path(signature, context).read_bytes()
            if content[:32] == hashlib.sha256(content[32:]).digest():
                return compiler.CompileResult._rebuild(context, *pickle.loads(content[32:]))
        return None

    def save_overload(self, signature: Any, result: Any) -> None:
        if result.library.has_dynamic_globals:  # addresses that hold in this process only
            return
        path, content = self._path(signature, result.target_context), serialize.dumps(result._reduce())
        draft = path.with_name(f"{uuid.uuid4().hex}.tmp")
        with suppress(OSError):
            path.parent.mkdir(parents=True, exist_ok=True)
            try:
                draft.write_bytes(hashlib.sha256(content).digest() + content)
                draft.replace(path)
            finally:
                draft.unlink(missing_ok=True)

    def _path(self, signature: Any, context: Any) -> Path:
        recipe = repr([self.key, str(signature), _SOURCES, _TOOLS, context.codegen().magic_tuple()])
        return cache_folder() / f"{self.name}_{hashlib.sha256(recipe.encode()).hexdigest()[:32]}.nbc"


class _SelfContainedLibrary(codegen.JITCodeLibrary):
    """Machine code that calls its own copy of each helper.

    Otherwise it calls whichever copy the process met first, and the copies sum in different orders.
    """

    def _optimize_final_module(self) -> None:
        for function in self._final_module.functions:
            if function.linkage.name == "linkonce_odr" and function.name.startswith("_ZN"):
                # Not "internal": LLVM's JIT would hand other code that copy, though specialised to ours.
                function.linkage = "private"
        super()._optimize_final_module()


class _Compiler(compiler.Compiler):
    def compile_extra(self, function: Callable[..., Any]) -> Any:
        self.state.library = _SelfContainedLibrary(self.state.targetctx.codegen(), function.__name__)
        self.state.library.enable_object_caching()
        return super().compile_extra(function)
