"""Files that earlier releases saved still give the values that they gave then."""

import json
from pathlib import Path

import numpy as np
import pytest
from fixtures.make import values_of

import prefbayes as pb

FOLDER = Path(__file__).parents[1] / "fixtures" / "v1"
VALUES = json.loads((FOLDER / "values.json").read_text())


@pytest.mark.parametrize("name", VALUES)
def test_version_1_files_keep_their_values(name):
    found = values_of(pb.load(FOLDER / f"{name}.nc"))
    for figure, expected in VALUES[name].items():
        np.testing.assert_allclose(found[figure], expected, rtol=1e-7)
