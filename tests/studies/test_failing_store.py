"""A store that can't be written costs the chance to resume, and no fit."""

import errno
import multiprocessing
from concurrent.futures import ProcessPoolExecutor

import pytest
from fixtures import cases
from fixtures.cases import GIBBS, normal
from pandas.testing import assert_frame_equal

import prefbayes as pb
from prefbayes.results import storage

STUDIES = {
    "sweep": lambda model, **where: pb.sweep(model, {"x": [normal(0, 0.1)]}, **GIBBS, **where),
    "recover": lambda model, **where: pb.recover(model, 2, **GIBBS, **where),
}


@pytest.fixture
def model():
    return cases.conjugate(cases.line())


@pytest.mark.parametrize("study", STUDIES)
def test_a_full_disk_loses_no_fit(study, model, tmp_path, monkeypatch):
    def fail(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(storage.os, "fsync", fail)
    with pytest.warns(pb.PrefbayesWarning, match="2 finished fits could not be stored.*No space") as warned:
        result = STUDIES[study](model, store=tmp_path)
    assert len(warned) == 1 and not list(tmp_path.iterdir())
    assert_frame_equal(result.summary(), STUDIES[study](model).summary())


def blocked(model, folder, **where):
    """Put a folder where one of a sweep's fits belongs, which can then be neither read nor written."""
    expected = STUDIES["sweep"](model, store=folder).summary()
    path = next(folder.glob("*.nc"))
    path.unlink()
    path.mkdir()
    with pytest.warns(pb.PrefbayesWarning, match="1 finished fit could not be stored"):
        result = STUDIES["sweep"](model, store=folder, **where)
    return result.summary(), expected


def test_a_file_that_cannot_be_read_or_written_loses_no_fit(model, tmp_path):
    assert_frame_equal(*blocked(model, tmp_path))


@pytest.mark.slow
def test_a_worker_process_reports_what_it_could_not_store(model, tmp_path):
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        assert_frame_equal(*blocked(model, tmp_path, executor=pool))
