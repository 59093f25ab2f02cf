"""Keeping the theory of a decision model saved in format 1."""

from dataclasses import replace
from typing import Any

from prefbayes.theory import registry
from prefbayes.theory.forms import Utility


def keep_theory(model: dict[str, Any]) -> dict[str, Any]:
    """Name what format 1 left unsaid about a model's forms."""
    options = dict(model["options"])
    # A utility's exponent was whichever parameter was named rho.
    if options.get("utility") and "rho" in (form := registry.find(Utility, options["utility"])).names:
        options["utility"] = form if form.exponent else replace(form, exponent="rho")
    return model | {"options": options}
