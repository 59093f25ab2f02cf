"""Fits side by side, for a paper."""

import math
import os
import re
from collections.abc import Mapping, Sequence
from typing import Any

import pandas as pd

from prefbayes.core.clustering import subject_count
from prefbayes.core.diagnostics import sampling_problems
from prefbayes.core.files import write_atomically
from prefbayes.core.inference import Fitted, Inference, inference_of
from prefbayes.draws import centre
from prefbayes.messages import choose, pick

_LATEX = {character: f"\\{character}" for character in "&%$#_{}"} | {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    # At the start of a row, these would be read as arguments of the line break before it.
    "[": "{[}",
    "]": "{]}",
    "*": "{*}",
}


def _latex(text: object) -> str:
    return str(text).translate(str.maketrans(_LATEX))


class Table(pd.DataFrame):
    """A DataFrame of text, whose names stay text in LaTeX and in a notebook."""

    @property
    def _constructor(self) -> type["Table"]:
        return Table

    def _repr_html_(self) -> str:
        return f'<div class="tex2jax_ignore mathjax_ignore">{self.to_html()}</div>'

    def to_latex(self, buf: Any = None, *, escape: bool = True, **options: Any) -> Any:
        """Write a booktabs table, as pandas does. ``escape=False`` leaves names that you wrote in LaTeX."""
        frame = pd.DataFrame(self)
        if escape:
            frame = frame.map(lambda cell: re.sub(r"(?<![\w.])-(?=\d)", "$-$", _latex(cell)))
            frame = frame.rename(index=_latex, columns=_latex)
        options = {"column_format": "l" + "c" * frame.shape[1], "escape": False} | options
        if not isinstance(buf, str | os.PathLike):
            return frame.to_latex(buf, **options)
        encoding = options.pop("encoding", None) or "utf-8"
        return write_atomically(frame.to_latex(**options).encode(encoding), buf)


def table(
    fits: Mapping[str, Fitted],
    names: Sequence[str] | None = None,
    *,
    uncertainty: str = "sd",
    prob: float = 0.95,
    digits: int | None = None,
) -> Table:
    """Set the estimates of several fits side by side.

    Parameters
    ----------
    fits : dict of str to Fit
        A column for each.
    names : list of str, optional
        The rows, as `Fit.summary` names them. By default all. A fit that lacks one gets a blank.
    uncertainty : {"sd", "interval"}
        What follows each posterior mean: ``0.538 (0.029)`` or ``0.538 [0.481, 0.595]``.
    prob : float
        The probability in the interval.
    digits : int, optional
        Decimals. By default, as many as show two significant digits of the posterior sd.

    Returns
    -------
    pandas.DataFrame
        Of text, ending with the counts of rows and subjects, what any fit is clustered by, and a warning
        under any that failed its checks. If a mean would lie outside its own interval, the table shows
        medians and says so. Its ``to_latex()`` escapes every name.

    Examples
    --------
    >>> latex = pb.table({"RDU": fit}, uncertainty="interval").to_latex()
    """
    pattern = choose(
        "uncertainty", uncertainty, {"sd": "{point} ({sd})", "interval": "{point} [{lower}, {upper}]"}
    )
    if not isinstance(fits, Mapping) or not fits or not all(isinstance(fit, Fitted) for fit in fits.values()):
        raise ValueError("table takes a dict of fits, as in {'EU': fit, 'RDU': other}.")
    inferences = {label: inference_of(fit) for label, fit in fits.items()}
    summaries = {label: each.summary(prob=prob) for label, each in inferences.items()}
    wanted = pick("parameter", names, list(dict.fromkeys(n for s in summaries.values() for n in s.index)))
    # One kind of estimate throughout, or the columns couldn't be compared.
    point = centre(pd.concat(s[s.index.isin(wanted)] for s in summaries.values()))
    rows = {label: each.assign(point=each[point]).iterrows() for label, each in summaries.items()}
    cells = {label: {name: _cell(pattern, row, digits) for name, row in each} for label, each in rows.items()}
    footer = pd.DataFrame({label: _footer(each, point) for label, each in inferences.items()}).dropna(
        how="all"
    )
    return Table(pd.concat([pd.DataFrame(cells).reindex(wanted), footer]).fillna(""))


def _cell(pattern: str, estimate: pd.Series, digits: int | None) -> str:
    if digits is None:
        sd = estimate["sd"]
        digits = max(0, 1 - math.floor(math.log10(sd))) if 0 < sd < math.inf else 3
    return pattern.format(**{key: f"{value:z.{digits}f}" for key, value in estimate.items()})


def _footer(fit: Inference, point: str) -> dict[str, str | None]:
    model = fit.model
    warning = "prior only" if fit.settings.prior_only else "not converged" if sampling_problems(fit) else None
    return {
        "Observations": f"{len(model.data):,}",
        "Subjects": f"{subject_count(model):,}" if model.subject else None,
        "Clustered by": model.subject if fit.is_clustered else None,
        "Estimate": None if point == "mean" else point,
        "Warning": warning,
    }
