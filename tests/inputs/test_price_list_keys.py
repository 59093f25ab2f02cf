"""The columns that name a price list always reach the result."""

import pytest

import prefbayes as pb


@pytest.mark.filterwarnings("ignore::prefbayes.PrefbayesWarning")
def test_a_by_column_is_kept_though_a_list_spells_it_in_two_ways():
    rows = pb.load_data("price_lists").query("id <= 3").assign(id=lambda d: "s" + d["id"].astype(str))
    untidy = rows.assign(id=rows["id"].where(rows.index % 2 == 0, rows["id"] + " "))
    options = {"sure": "sure", "choice": "choice", "took_sure": "sure", "by": ["id", "prize", "p"]}
    found, expected = (pb.price_list_intervals(each, **options) for each in (untidy, rows))
    assert found.assign(id=found["id"].str.strip()).equals(expected)
