"""Questions that take several fits: comparisons, sweeps and recovery."""
