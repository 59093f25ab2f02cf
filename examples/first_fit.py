"""Fit rank-dependent utility to the bundled simulated experiment, and show the result."""

import prefbayes as pb

data = pb.load_data("certainty_equivalents")
model = pb.RDU("ce ~ lottery(high, p, low)", data, subject="id", formulas=["gamma ~ female"])
print(model, end="\n\n")

fit = model.fit(seed=1)
print(fit, fit.diagnose(), fit.hypothesis("gamma_female < 0"), sep="\n\n")

fit.report("first_fit.html")
print("\nThe report, with its plots, is in first_fit.html.")
