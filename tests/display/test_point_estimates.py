"""No point estimate that is printed or drawn lies outside its own interval, and reports are written whole."""

import os
from dataclasses import replace

import numpy as np
import pytest

import prefbayes as pb
from prefbayes.display.text import number


def with_a_long_tail(fit, name):
    idata = fit.idata.copy(deep=True)
    idata["posterior"][name].to_numpy()[0, 0] = 1e9
    return replace(fit, idata=idata)


def test_a_summary_has_the_median(probit):
    assert probit.summary().loc["educ", "median"] == pytest.approx(np.median(probit.draws["educ"]))


def test_a_stray_mean_gives_way_to_the_median(probit):
    fit = with_a_long_tail(probit, "educ")
    row = fit.summary().loc["educ"]
    assert row["mean"] > row["upper"]
    for shown in (repr(fit), fit._repr_html_(), repr(fit.hypothesis("educ"))):
        assert number(row["mean"]) not in shown
        assert number(row["median"]) in shown
    table = pb.table({"a": fit}, uncertainty="interval", digits=3)["a"]
    assert table["educ"].startswith(f"{row['median']:.3f} [")
    assert table["Estimate"] == "median"
    assert "Estimate" not in pb.table({"a": fit}, ["age"]).index
    ax = fit.plot("estimates", names=["educ"])
    assert ax.get_xlabel().startswith("Median")
    assert any(np.allclose(line.get_xdata(), row["median"]) for line in ax.lines)


def test_subjects_are_drawn_inside_their_intervals(people):
    fit = with_a_long_tail(people, "gamma")
    ax = fit.plot("subjects", names="gamma")
    np.testing.assert_allclose(np.sort(ax.lines[-1].get_xdata()), np.sort(fit.subjects()["gamma_median"]))
    assert "medians" in fit.plot("scatter", x="gamma", y="rho").get_title(loc="left")


def test_sd_has_one_meaning(people):
    table = people.subjects()
    assert "gamma_sd" not in table
    np.testing.assert_allclose(table["gamma_posterior_sd"], people.draws["gamma"].std(axis=0, ddof=1))


def test_a_contrast_names_its_scale():
    fit = pb.Regression("log(hrearn) ~ educ", pb.load_data("fringe")).fit(method="gibbs", seed=1, tune=50)
    contrast = fit.contrast("hrearn", {"educ": 13}, {"educ": 12})
    assert contrast.quantity == "log(hrearn)(educ = 13) - log(hrearn)(educ = 12)"
    np.testing.assert_allclose(contrast.draws, fit.draws["educ"])


@pytest.mark.parametrize(
    "write",
    [
        pytest.param(pb.Fit.report, marks=pytest.mark.slow),
        lambda fit, path: pb.table({"a": fit}).to_latex(path),
    ],
)
def test_a_full_disk_leaves_the_old_report(write, probit, tmp_path, monkeypatch):
    def full(_):
        raise OSError("No space left on device")

    path = tmp_path / "report"
    path.write_text("old")
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(OSError, match="No space"):
        write(probit, path)
    assert [each.read_text() for each in tmp_path.iterdir()] == ["old"]
