"""Files that earlier releases saved still give the values that they gave then."""

import json
from pathlib import Path

import numpy as np
import pytest
from fixtures.make import values_of

import prefbayes as pb
from prefbayes.results.storage import FORMAT

FOLDERS = {n: Path(__file__).parents[1] / "fixtures" / f"v{n}" for n in range(1, FORMAT + 1)}
VALUES = {n: json.loads((folder / "values.json").read_text()) for n, folder in FOLDERS.items()}


@pytest.mark.parametrize(("version", "name"), [(n, name) for n, files in VALUES.items() for name in files])
def test_saved_files_keep_their_values(version, name):
    found = values_of(pb.load(FOLDERS[version] / f"{name}.nc"))
    for figure, expected in VALUES[version][name].items():
        np.testing.assert_allclose(found[figure], expected, rtol=1e-7)
