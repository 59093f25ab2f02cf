"""Advice fits what a column holds, and never turns an answer into a gap."""

import pandas as pd
import pytest

import prefbayes as pb


def refusal(formula, answers, **options):
    data = pd.DataFrame({"y": answers * 3}).assign(x=lambda d: range(len(d)))
    with pytest.raises(ValueError) as error:
        pb.Regression(formula, data, **options)
    return str(error.value)


@pytest.mark.parametrize(
    "answers",
    [
        ["low", "mid", "high"],
        ["none", "mild", "severe"],
        ["1", "2", "5+"],
        ["never", "1", "2"],
        ["3", "4 min"],
    ],
)
def test_words_among_numbers_are_to_be_given_numbers(answers):
    message = refusal("y ~ x", answers)
    assert "data['y'].replace({" in message and "na_values" not in message


@pytest.mark.parametrize(
    ("formula", "answers"),
    [("y ~ x", [1, 2, 3]), ("y ~ x", [-1, 0, 1]), ("y['high'] ~ x", ["low", "mid", "high"])],
)
def test_a_third_answer_is_to_be_coded(formula, answers):
    message = refusal(formula, answers, family="logit")
    assert "data['y'].map({" in message and "na_values" not in message and "gap" not in message


@pytest.mark.parametrize("code", ["n/a", ".", "#DIV/0!", "NoResp", "Refused"])
def test_only_the_code_for_no_answer_is_to_be_a_gap(code):
    assert f"na_values=[{code!r}]" in refusal("y ~ x", ["low", code, "high"])
    assert f"na_values=[{code!r}]" in refusal("y['low'] ~ x", ["low", code, "high"], family="logit")


def test_a_numeric_code_for_no_answer():
    message = refusal("y ~ x", [0, 1, -99], family="probit")
    assert "na_values=[-99]" in message and ".map(" not in message


def test_a_typographic_minus():
    assert 'str.replace("\u2212", "-")' in refusal("y ~ x", ["\u22121.5", "2"])
