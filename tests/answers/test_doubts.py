"""A fit says when its numbers are no findings."""

import numpy as np
import pandas as pd
import pytest

import prefbayes as pb


@pytest.mark.slow
def test_a_fit_no_better_than_a_coin_warns():
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"t": rng.choice([7, 30, 90], 200), "now": rng.uniform(5, 98, 200)})
    model = pb.Discounting("y ~ payment(100, t) - sure(now)", data.assign(y=rng.random(200) < 0.5))
    with pytest.warns(pb.PrefbayesWarning, match="coin"):
        assert "coin" in repr(model.fit(seed=1, chains=2, progressbar=False))


def test_a_hypothesis_about_a_held_parameter_is_refused():
    data = pd.DataFrame({"gain": [10, 20, 30], "loss": [15, 10, 5], "y": np.nan})
    model = pb.ProspectTheory("y ~ lottery(gain, 0.5, -loss) - sure(0)", data)
    fit = model.fit(prior_only=True, draws=20, seed=1, progressbar=False)
    assert fit.hypothesis("lambda > 0").probability == 1
    with pytest.raises(ValueError, match="rho wasn't estimated"):
        fit.hypothesis("rho < 1")
