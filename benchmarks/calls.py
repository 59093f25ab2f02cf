"""Time every public call beside its fit, on designs that defeat the usual savings.

    python -m benchmarks.calls [design ...] [--subjects 20 1200] [--draws 1000] [--chains 4]

All data are simulated. Each figure is CPU seconds, after a first small fit has compiled the model.
"""

import argparse
import tempfile
import time
import warnings
from collections.abc import Callable
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

import prefbayes as pb


def stimuli(subjects: int) -> pd.DataFrame:
    """Make 20 rows a subject in which no amount, probability, delay or covariate repeats."""
    rng, size = np.random.default_rng(1), 20 * subjects
    ids = np.arange(size) // 20
    columns = {f"x{k}": rng.uniform(1, 100, size) for k in range(4)}
    columns |= dict(zip(("p0", "p1", "p2", "p3"), rng.dirichlet(np.ones(4), size).T, strict=True))
    sooner = rng.uniform(0, 50, size) * (rng.random(size) < 0.5)
    columns |= {"ts": sooner, "tl": sooner + rng.uniform(1, 200, size), "share": rng.uniform(0.3, 1, size)}
    return pd.DataFrame({"id": ids, "trait": ids % 2, "dose": rng.normal(size=size), "y": np.nan, **columns})


def answered(
    make: Callable[[pd.DataFrame], object], **values: float
) -> Callable[[int], Callable[[], object]]:
    """Simulate answers to a design at given values, and return the function that makes its model."""

    def prepare(subjects: int) -> Callable[[], object]:
        data = make(stimuli(subjects)).simulate(values, seed=1)
        return lambda: make(data)

    return prepare


def levels(**typical: float) -> dict[str, float]:
    """Give partially pooled parameters their typical values and a moderate sd."""
    return {f"{name}_typical": value for name, value in typical.items()} | {
        f"{name}_sd": 0.2 for name in typical
    }


def parameter_regression(subjects: int) -> Callable[[], object]:
    """Regress unpooled curvature on a trait."""
    data = pb.EU(TWO, stimuli(subjects), subject="id").simulate(levels(rho=0.8, sigma=0.1), seed=1)
    return lambda: pb.ParameterRegression("rho ~ trait", pb.EU(TWO, data, subject="id", pooling="none"))


def instrumental_variables(subjects: int) -> Callable[[], object]:
    """Instrument a regressor that shares an error with the outcome."""
    data = stimuli(subjects)
    data = data.assign(price=data.x0 + data.x1, y=data.x0 + 2 * data.x1 + data.x2)
    return lambda: pb.IV("y ~ price + (1|id)", data, first_stage="price ~ x0 + (1|id)")


TWO = "y ~ lottery(x0 + x1, share - 0.2, x0)"
FOUR = "y ~ lottery(x0, p0, x1, p1, x2, p2, x3, p3)"
MIXED = "y ~ lottery(x0, share - 0.2, -x1) - sure(x2 / 2 - 15)"
DELAYS = "y ~ payment(x0, tl) - payment(x0 * share, ts)"
DESIGNS = {
    "pooled RDU, four outcomes, t noise": answered(
        lambda data: pb.RDU(FOUR, data, noise="t"), rho=0.8, gamma=0.6, delta=0.9, sigma=0.1, nu=4
    ),
    "DualEU, correlated effects": answered(
        lambda data: pb.DualEU(TWO, data, subject="id", correlated=True),
        **levels(gamma=0.6, delta=0.9, sigma=0.1),
    ),
    "ProspectTheory, within-subject covariate": answered(
        lambda data: pb.ProspectTheory(
            MIXED, data, subject="id", weighting="linear", formulas=["lambda ~ dose"]
        ),
        **levels(rho=0.8, sigma=0.1, **{"lambda": 1.5}),
        lambda_dose=0.1,
    ),
    "QuasiHyperbolic": answered(
        lambda data: pb.QuasiHyperbolic(DELAYS, data, subject="id"), **levels(beta=0.9, rate=0.004, sigma=0.1)
    ),
    "ParameterRegression": parameter_regression,
    "probit, group effects": answered(
        lambda data: pb.Regression("y ~ dose + trait + (1|id)", data, family="probit"),
        **{"Intercept": 0, "dose": 0.5, "trait": 0.3, "1|id_sigma": 0.5},
    ),
    "IV, group effects": instrumental_variables,
}


def time_calls(make: Callable[[], object], folder: Path, **settings: int) -> dict[str, float]:
    """Make each call once, in an order in which none profits from a later one's cache."""
    seconds = {}

    def timed(name: str, call: Callable[[], object]) -> object:
        start = time.process_time()
        result = call()
        seconds[name] = time.process_time() - start
        return result

    model = timed("make", make)
    fit = timed("fit", lambda: model.fit(seed=1, progressbar=False, **settings))
    for name in ("summary", *["subjects"] * bool(model.subject), "diagnose", "predict", "loo", "sensitivity"):
        timed(name, getattr(fit, name))
    timed("compare", lambda: pb.compare({"one": fit, "other": fit}))
    timed("simulate", lambda: model.simulate(seed=1))
    timed("plot", lambda: fit.plot().savefig(folder / "plot.png"))
    timed("report", lambda: fit.report(folder / "report.html"))
    timed("save", lambda: fit.save(folder / "fit.nc"))
    timed("load", lambda: pb.load(folder / "fit.nc"))
    plt.close("all")
    return seconds


def main() -> None:
    """Print a row for each design and size."""
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("designs", nargs="*", default=[""], help="the start of a design's name")
    parser.add_argument("--subjects", nargs="+", type=int, default=[20, 1200])
    parser.add_argument("--draws", type=int, default=1000, help="also the length of warm-up")
    parser.add_argument("--chains", type=int, default=4)
    asked = parser.parse_args()
    warnings.simplefilter("ignore", pb.PrefbayesWarning)
    with tempfile.TemporaryDirectory() as folder:
        for name in (name for name in DESIGNS if name.startswith(tuple(asked.designs))):
            time_calls(DESIGNS[name](6), Path(folder), draws=50, tune=50, chains=2)
            for subjects in asked.subjects:
                seconds = time_calls(
                    DESIGNS[name](subjects),
                    Path(folder),
                    draws=asked.draws,
                    tune=asked.draws,
                    chains=asked.chains,
                )
                print(
                    f"{name}, {20 * subjects:,} rows:",
                    *(f"{call} {took:.2f}" for call, took in seconds.items()),
                    sep="  ",
                    flush=True,
                )


if __name__ == "__main__":
    main()
