"""A study must leave the user's warnings on."""

import threading
import warnings

from prefbayes.results.batch import JobPool


def test_jobs_that_overlap_in_muting_warnings_do_not_mute_them_for_good():
    first_in, second_in, first_out = (threading.Event() for _ in range(3))

    def first(_):
        with warnings.catch_warnings(action="ignore"):
            first_in.set()
            second_in.wait(5)
        first_out.set()

    def second(_):
        first_in.wait(5)
        with warnings.catch_warnings(action="ignore"):
            second_in.set()
            first_out.wait(5)

    before = list(warnings.filters)
    assert JobPool(None, None, 2, False).run([first, second], "") == [None, None]
    assert warnings.filters == before
