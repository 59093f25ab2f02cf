"""Whether two tools found the same posterior, without which their speeds can't be compared."""

import numpy as np
from scipy.stats import norm

from benchmarks.measure import Record

SD_TOLERANCE = 0.1


def agree(ours: list[Record], theirs: list[Record]) -> bool:
    """Compare means and sds, averaged over seeds, in Monte Carlo errors.

    The bar is four errors, and a little more with hundreds of parameters so that chance alone stays under it.
    """
    bar = max(4, norm.isf(1e-4 / len(ours[0]["mean"])))
    mean_gap, mean_error = _gap(ours, theirs, "mean")
    sd_gap, sd_error = _gap(ours, theirs, "sd")
    sd_allowance = np.maximum(bar * sd_error, SD_TOLERANCE * _average(ours, "sd"))
    return bool(np.all(mean_gap <= bar * mean_error) and np.all(sd_gap <= sd_allowance))


def _average(records: list[Record], statistic: str) -> np.ndarray:
    return np.mean([record[statistic] for record in records], axis=0)


def _gap(ours: list[Record], theirs: list[Record], statistic: str) -> tuple[np.ndarray, np.ndarray]:
    errors = [
        np.linalg.norm([record[f"mcse_{statistic}"] for record in records], axis=0) / len(records)
        for records in (ours, theirs)
    ]
    return np.abs(_average(ours, statistic) - _average(theirs, statistic)), np.hypot(*errors)
