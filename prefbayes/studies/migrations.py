"""What a file of an earlier format meant, said in today's terms."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

from prefbayes.theory import registry
from prefbayes.theory.forms import Utility


def current(spec: dict[str, Any], names: Iterable[str] = ()) -> dict[str, Any]:
    """Bring the spec of a fit, or of a recovery study with these parameters, up to the current format."""
    if spec["format"] > 1:
        return spec
    if spec["kind"] == "recovery":
        return spec | {"typical": {n.removesuffix("_typical"): n for n in names if n.endswith("_typical")}}
    return spec | {"model": _from_format_1(spec["model"])}


def _from_format_1(model: dict[str, Any]) -> dict[str, Any]:
    options = dict(model["options"])
    # A utility's exponent was whichever parameter was named rho.
    if options.get("utility") and "rho" in (form := registry.find(Utility, options["utility"])).names:
        options["utility"] = form if form.exponent else replace(form, exponent="rho")
    return model | {"options": options, "on": model["on"] and _from_format_1(model["on"])}
