"""The log density as machine code, and the one home of every private interface of a dependency."""
