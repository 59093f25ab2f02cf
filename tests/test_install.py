import shutil
import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.slow

CHECKOUT = Path(__file__).parents[1]
OFFLINE = ["--no-deps", "--no-index", "--no-build-isolation"]  # the dependencies are this environment's

FIT = """
import sys

site = sys.argv[1]
sys.path.insert(0, site)
import prefbayes as pb

data = pb.load_data("certainty_equivalents")
fit = pb.RDU("ce ~ lottery(high, p, low)", data).fit(seed=1, progressbar=False)
assert 0.4 < fit.summary().loc["gamma", "mean"] < 0.7

ours = [module for name, module in sys.modules.items() if name.startswith("prefbayes")]
assert all(module.__file__.startswith(site) for module in ours)
"""


def run(*command, cwd):
    finished = subprocess.run(command, cwd=cwd, capture_output=True, text=True)
    assert finished.returncode == 0, finished.stdout + finished.stderr
    return finished.stdout


def committed(*folders):
    return run("git", "ls-tree", "-r", "--name-only", "HEAD", *folders, cwd=CHECKOUT).splitlines()


def wheel(folder):
    source = folder / "source"  # a copy, so that no stale build folder can supply a file
    for name in ("prefbayes", "data"):
        shutil.copytree(CHECKOUT / name, source / name)
    for name in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(CHECKOUT / name, source)
    run(sys.executable, "-m", "pip", "wheel", *OFFLINE, source, cwd=folder)
    return next(folder.glob("prefbayes-*.whl"))


def git_url(folder):
    return f"git+{CHECKOUT.as_uri()}"


@pytest.mark.parametrize("distribution", [wheel, git_url])
def test_installs_outside_the_checkout_and_fits(distribution, tmp_path):
    site = tmp_path / "site"
    run(
        sys.executable,
        "-m",
        "pip",
        "install",
        *OFFLINE,
        "--target",
        site,
        distribution(tmp_path),
        cwd=tmp_path,
    )

    expected = committed("prefbayes") + [f"prefbayes_{name}" for name in committed("data")]
    assert [name for name in expected if not (site / name).exists()] == []
    run(sys.executable, "-c", FIT, site, cwd=tmp_path)
