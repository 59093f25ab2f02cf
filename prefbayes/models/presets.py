"""The named theories. Each is a `DecisionModel` with its own defaults, and takes the same arguments."""

from types import MappingProxyType

from prefbayes.models.decision import DecisionModel


class EU(DecisionModel):
    """Expected utility: power utility, and probabilities as they are. See `DecisionModel`."""

    preset = MappingProxyType({"utility": "power", "weighting": "linear"})


class DualEU(DecisionModel):
    """Yaari's dual theory: linear utility, and Goldstein-Einhorn weighting. See `DecisionModel`."""

    preset = MappingProxyType({"utility": "linear", "weighting": "goldstein_einhorn"})


class RDU(DecisionModel):
    """Rank-dependent utility: power utility, and Goldstein-Einhorn weighting. See `DecisionModel`."""

    preset = MappingProxyType({"utility": "power", "weighting": "goldstein_einhorn"})


class ProspectTheory(DecisionModel):
    """Cumulative prospect theory: RDU on each side of zero, with loss aversion. See `DecisionModel`."""

    preset = RDU.preset
    prospect = True


class Discounting(DecisionModel):
    """Discounted utility: linear utility, and exponential discounting. See `DecisionModel`."""

    preset = MappingProxyType({"utility": "linear", "discount": "exponential"})


class QuasiHyperbolic(DecisionModel):
    """The beta-delta model of present bias, with linear utility. See `DecisionModel`."""

    preset = MappingProxyType({"utility": "linear", "discount": "quasi_hyperbolic"})
