"""A damaged, full or read-only compile cache costs a compile and nothing else."""

import errno
import os
from pathlib import Path

import numba
import numpy as np
import pytest
from numba import types

from prefbayes.sampling.compiled import cache


def double(x):
    return 2 * x


def compiled(key=None):
    callback = cache.cached_callback(double, types.float64(types.float64), key)
    assert callback.ctypes(1.5) == 3
    return callback


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("PREFBAYES_CACHE", str(tmp_path))
    return tmp_path / "compiled"


def test_code_is_kept_under_its_key():
    assert [compiled(key).cache_hits for key in "aab"] == [0, 1, 0]


@pytest.mark.parametrize(
    "damage",
    [lambda old: b"", lambda old: old[: len(old) // 2], lambda old: old[:600] + bytes(200) + old[800:]],
    ids=["empty", "truncated", "zeroed"],
)
def test_a_damaged_file_is_replaced(damage, folder):
    compiled()
    (path,) = folder.iterdir()
    path.write_bytes(damage(path.read_bytes()))
    assert [compiled().cache_hits for _ in range(2)] == [0, 1]


@pytest.mark.parametrize("code", [errno.ENOSPC, errno.EROFS], ids=["full", "read-only"])
def test_a_cache_that_takes_no_more_still_serves_what_it_has(code, folder, monkeypatch):
    compiled("old")

    def refuse(path, content):
        if code == errno.ENOSPC:
            path.touch()
        raise OSError(code, os.strerror(code))

    monkeypatch.setattr(Path, "write_bytes", refuse)
    assert [compiled(key).cache_hits for key in ("old", "new", "new")] == [1, 0, 0]
    assert len(list(folder.iterdir())) == 1


def test_a_folder_that_cannot_be_made_is_done_without(folder):
    folder.write_text("a file is in the way")
    assert compiled().cache_hits == 0


def test_our_copy_of_a_helper_serves_nobody_else():
    @numba.njit(no_cpython_wrapper=True, no_cfunc_wrapper=True)
    def tree(depth, leaf):  # recursive, so that it isn't inlined
        return leaf if depth == 0 else tree(depth - 1, leaf) * 3 % 7 + tree(depth - 1, leaf) // 2

    def plain(depth, leaf):
        return leaf if depth == 0 else plain(depth - 1, leaf) * 3 % 7 + plain(depth - 1, leaf) // 2

    ours = cache.cached_callback(lambda depth: tree(depth, np.int64(1)), types.int64(types.int64), "tree")
    theirs = numba.njit(lambda depth, leaf: tree(depth, leaf))
    assert (ours.ctypes(4), theirs(4, 1000)) == (plain(4, 1), plain(4, 1000))
