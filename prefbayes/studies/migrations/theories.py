"""Keeping the theory of a decision model saved in format 1."""

from dataclasses import replace
from typing import Any

from prefbayes.inputs.tasks import parse_task
from prefbayes.theory import registry
from prefbayes.theory.forms import Utility

_CURVED = ("DecisionModel", "EU", "RDU", "ProspectTheory")
_WEIGHTED = ("DecisionModel", "DualEU", "RDU", "ProspectTheory")


def keep_theory(model: dict[str, Any]) -> dict[str, Any]:
    """Name what format 1 left unsaid about a model's forms."""
    options = dict(model["options"])
    # The defaults didn't depend on the design, and a form that is named still doesn't.
    if model["class"] in _CURVED:
        options["utility"] = options.get("utility") or "power"
    if model["class"] in _WEIGHTED and all(o.kind != "payment" for o in parse_task(model["formula"]).options):
        options["weighting"] = options.get("weighting") or "goldstein_einhorn"
    # A utility's exponent was whichever parameter was named rho.
    if options.get("utility") and "rho" in (form := registry.find(Utility, options["utility"])).names:
        options["utility"] = form if form.exponent else replace(form, exponent="rho")
    return model | {"options": options}
