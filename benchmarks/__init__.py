"""Time prefbayes beside its peers: ``python -m benchmarks --help``."""
