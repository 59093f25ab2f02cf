"""Models and fits as plain text."""

import textwrap
from collections.abc import Iterable

import numpy as np

from prefbayes.core.definition import Definition
from prefbayes.core.diagnostics import sampling_problems, transitions
from prefbayes.core.inference import Inference
from prefbayes.messages import count

_METHODS = {"nuts": "NUTS", "gibbs": "Gibbs sampling", "metropolis": "independence Metropolis-Hastings"}


def formula(model: Definition) -> str:
    """Write a model's formula, or its several."""
    return given if isinstance(given := model.recipe.formula, str) else "; ".join(given)


def rows_used(model: Definition) -> str:
    """Count a model's rows and subjects."""
    words = count(len(model.data), "row")
    if model.subject:
        words += f" from {count(model.data[model.subject].nunique(), 'subject')}"
    if dropped := len(model.table) - len(model.data):
        words += f" ({dropped:,} more dropped for gaps)"
    return words if model.has_answers else f"{words}, without answers"


def sampling(fit: Inference) -> str:
    """Say how a fit was sampled."""
    settings = fit.settings
    source = "from the prior alone" if settings.prior_only else f"by {_METHODS[settings.method]}"
    thin = int(np.max(fit.statistics.get("thin", 1)))
    draws = count(settings.draws, "draw") + f" (one in {thin} kept)" * (thin > 1)
    return f"{count(settings.chains, 'chain')} of {draws} {source}, seed {settings.seed}"


def methods(fit: Inference) -> str:
    """Write the paragraph that a paper needs: model, priors, sampler and checks."""
    model, settings = fit.model, fit.settings
    sources = "; ".join(
        citation.partition("),")[0] + ")" * (")," in citation) for citation in model.citations
    )
    priors = ", ".join(f"{n} {'is' if q.is_fixed else '~'} {q.describe()}" for n, q in model.priors.items())
    options = "".join(f", {name} = {value}" for name, value in settings.options.items())
    software = f"prefbayes {fit.versions.get('prefbayes', '')}".strip()
    sentences = [
        f"The model was {model.title}, {formula(model)}, on {rows_used(model)}.",
        *([f"Its theory and functional forms follow {sources}."] if sources else []),
        f"The priors, each cut to its parameter's support, were: {priors}.",
        f"With {software} we drew {sampling(fit)}{options}.",
    ]
    if not settings.prior_only:
        checks = fit.convergence
        r_hat = f"the largest R-hat was {checks['r_hat'].max():.3f} and " * (settings.chains > 1)
        sentences += [
            f"Each chain first ran {settings.tune:,} warm-up iterations, which were discarded.",
            "Among the population-level parameters and the worst-mixing subject-level ones, "
            f"{r_hat}the smallest bulk effective sample size was {checks['ess_bulk'].min():,.0f}.",
            *([f"{count(transitions(fit)[0], 'transition')} diverged."] if settings.method == "nuts" else []),
        ]
    return " ".join(sentences)


def model_text(model: Definition) -> str:
    """Write a model's equations, priors and notes."""
    equations = "\n".join(plain for plain, _ in model.equations())
    sections = [f"{model.title}: {formula(model)}\n{rows_used(model)}", textwrap.indent(equations, "  ")]
    sections.append("Priors\n" + textwrap.indent(model.prior_table().to_string(), "  "))
    return "\n\n".join([*sections, *_bullets("Notes", model.notes)])


def fit_text(fit: Inference) -> str:
    """Write a fit's estimates, and any reason to doubt them."""
    heading = f"{fit.model.title}: {formula(fit.model)}\n{rows_used(fit.model)}; {sampling(fit)}"
    if fit.population:
        table = fit.summary().to_string(
            float_format=number, formatters=dict.fromkeys(["ess_bulk", "ess_tail"], "{:.0f}".format)
        )
    else:
        table = fit.subjects().to_string(float_format=number, max_rows=20, max_cols=12)
    warnings = _bullets("Don't trust this fit yet", sampling_problems(fit))
    return "\n\n".join([heading, table, *fit.findings, *warnings, *_bullets("Notes", fit.model.notes)])


def number(value: float) -> str:
    """Round an estimate to three decimals, or to two digits if it is smaller than they can show."""
    return f"{value:.3f}" if value == 0 or abs(value) >= 0.01 else f"{value:.2g}"


def _bullets(heading: str, lines: Iterable[str]) -> list[str]:
    bullets = [textwrap.fill(line, 100, initial_indent="  - ", subsequent_indent="    ") for line in lines]
    return ["\n".join([heading, *bullets])] if bullets else []
