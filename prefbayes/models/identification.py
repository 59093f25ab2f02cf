"""What a design can't tell apart, and answers that look like a slip, found before any fitting."""

from collections.abc import Collection, Iterator
from typing import Any

import numpy as np
import pandas as pd

from prefbayes.inputs.options import Options, dominates, extremes, stimuli
from prefbayes.inputs.tasks import Task
from prefbayes.messages import count, listing, name_rows
from prefbayes.models.planning import subject_level
from prefbayes.models.population import Population
from prefbayes.models.theories import Theory

_FEWEST_ANSWERS = 5  # below this, giving the same answer throughout is no surprise
_FEWEST_TESTS = 3


def cancelling(theory: Theory, options: Options) -> dict[str, str]:
    """Find the parameters on which no answer depends, each with the reason."""
    amounts = np.hstack([option.outcomes for option in options])
    signs = {"gains": amounts > 0, "losses": amounts < 0} if theory.prospect else {"gains": amounts != 0}
    reasons: dict[str, str] = {}
    if theory.prospect:
        present = [side for side, marks in signs.items() if marks.any()]
        used = {
            name
            for side in present
            for form in (theory.utility, theory.weighting)
            for name in theory.names_in(form, side == "losses")
        }
        for side in signs.keys() - present:
            names = {
                name
                for form in (theory.utility, theory.weighting)
                for name in theory.names_in(form, side == "losses")
            }
            reasons |= dict.fromkeys(sorted(names - used), f"the design has no {side}")
        # Between pure losses lambda scales the values, which only a rule with a unit can notice.
        scales_noise = len(present) == 2 and any(parameter.money for parameter in theory.noise.parameters)
        if not _gains_meet_losses(amounts) and not scales_noise:
            reasons["lambda"] = (
                "gains never meet losses, in a lottery or across two options. To measure loss aversion, add mixed gambles"
            )
    if theory.weighting:
        weighted = {
            name
            for losses, chances in _interior(theory, options).items()
            if len(chances)
            for name in theory.names_in(theory.weighting, losses)
        }
        for name in {
            *theory.names_in(theory.weighting, False),
            *theory.names_in(theory.weighting, True),
        } - weighted:
            reasons.setdefault(name, "no probability strictly between 0 and 1 is weighted with it")
    if theory.discount:
        delays = _delays(options)
        if not delays.any():
            reasons |= dict.fromkeys(theory.discount.names, "no payment is delayed")
        if theory.discount.jump and not ((delays > 0).any(axis=1) & _starts_now(delays)).any():
            reasons[theory.discount.jump.name] = (
                "the sooner date is never immediate, so it discounts both options alike. To measure present bias, add choices between now and later"
            )
    return {name: reasons[name] for name in theory.parameters if name in reasons}


def weak_points(theory: Theory, options: Options, free: Collection[str]) -> Iterator[str]:
    """Say which estimated parameters only the functional form tells apart, and what would help."""
    amounts = np.hstack([option.outcomes for option in options])
    if "lambda" in free and not _gains_meet_losses(amounts):
        yield (
            "Gains never meet losses, in a lottery or across two options, so lambda only says how much less noisy choices "
            "between losses are. That is not loss aversion. Add mixed gambles, or use noise='contextual'."
        )
    if theory.weighting:
        curvature, shape = (
            [n for n in free if n.removesuffix("_loss") in form.names]
            for form in (theory.utility, theory.weighting)
        )
        prizes = [np.where(option.outcomes != 0, option.outcomes, np.nan) for option in options]
        if (
            curvature
            and shape
            and not any((np.fmax.reduce(p, axis=1) > np.fmin.reduce(p, axis=1)).any() for p in prizes)
        ):
            yield (
                "Every lottery has one non-zero outcome, so its value is w(p) u(x), and raising both to the same power changes no "
                f"preference. Only the functional form separates {listing(curvature)} from {listing(shape)}. Use pb.DualEU, or add "
                "lotteries with two non-zero outcomes."
            )
        interior = _interior(theory, options)
        for losses, own in interior.items():
            names = [name for name in theory.names_in(theory.weighting, losses) if name in free]
            sharing = [
                c
                for side, c in interior.items()
                if set(names) <= set(theory.names_in(theory.weighting, side))
            ]
            chances = np.unique(np.concatenate(sharing))
            if (
                len(own)
                and len(chances) < len(names)
                and not (losses and len(sharing) == 2 and len(interior[False]))
            ):
                yield (
                    f"The only probability that is weighted is {listing(chances.tolist())}, so the data fix one point of the weighting curve, and "
                    f"can't tell {listing(names)} apart. Vary the probabilities, or use weighting='linear' or 'power'."
                )
    if theory.discount:
        yield from _weak_discounting(theory, _delays(options), free)


def _weak_discounting(theory: Theory, delays: np.ndarray, free: Collection[str]) -> Iterator[str]:
    assert theory.discount is not None
    jump = theory.discount.jump.name if theory.discount.jump else ""
    names = [name for name in (jump, *theory.discount.names) if name in free]
    pairs = np.unique(np.sort(delays[delays.any(axis=1)], axis=1), axis=0)
    if len(pairs) < len(names):
        yield (
            f"There {'is only one pair' if len(pairs) == 1 else 'are only two pairs'} of delays, too few to tell {listing(names)} "
            "apart: they merge into one discount factor for each pair. Vary the delays, or use discount='exponential'."
        )
    elif jump in free and len(names) > 1 and delays.shape[1] == 2 and _starts_now(delays).all():
        yield (
            f"The sooner date is always immediate, so no choice can show a reversal of preference, and {jump} rests on the functional "
            "form: any steep early discounting will look like present bias. Add choices in which both payments are delayed."
        )


def pooled_covariates(population: Population, options: Options) -> Iterator[str]:
    """Say where rows of one subject would be counted as independent evidence on a covariate."""
    for name, plan in population.plans.items():
        if not plan.design or plan.groups or plan.per_subject or len(plan.coefficients) == plan.has_intercept:
            continue
        if population.subject:
            between, remedy = (
                subject_level(plan.design, plan.frame, population.subjects[0]),
                f"Let {name} be partially pooled.",
            )
        else:  # Many answers to each stimulus mean many people.
            crowded = len(plan.frame) >= 5 * len(stimuli(options)[0])
            between = list(plan.design.names[plan.has_intercept :]) if crowded else []
            remedy = "If so, give subject=, the column of subject ids."
        if between:
            claim = (
                f"{listing(between)} describes subjects, but"
                if population.subject
                else f"If {listing(between)} describes subjects:"
            )
            yield f"{claim} {name} is fully pooled, so a subject's rows count as independent evidence and the intervals are too narrow. {remedy}"


def odd_subjects(options: Options, answers: np.ndarray, subjects: np.ndarray, ids: pd.Index) -> Iterator[str]:
    """Flag those who never vary, and those who mostly answer against dominance."""

    def who(marked: np.ndarray) -> str:
        return f"{count(int(marked.sum()), 'subject')} ({listing(ids[marked])})" if len(ids) else "The sample"

    def by_subject(marks: np.ndarray) -> np.ndarray:
        return np.bincount(subjects, marks)

    flat = answers.reshape(len(answers), -1)
    first = flat[np.unique(subjects, return_index=True)[1]]
    constant = (by_subject((flat != first[subjects]).any(axis=1)) == 0) & (
        np.bincount(subjects) >= _FEWEST_ANSWERS
    )
    if constant.any():
        yield (
            f"{who(constant)} always gave the same answer. That bounds their parameters on one side at most, so their estimates "
            "come mostly from the prior or the population. Check that they understood the task."
        )
    if len(options) == 2:
        a_wins, b_wins = dominates(options[0], options[1]), dominates(options[1], options[0])
        tests, violations = by_subject(a_wins | b_wins), by_subject(np.where(answers == 1, b_wins, a_wins))
    else:
        tests, violations = np.bincount(subjects), by_subject(_distance_outside(options, answers) > 0)
    if (contrary := (tests >= _FEWEST_TESTS) & (violations > tests / 2)).any():
        yield (
            f"{who(contrary)} answered against dominance most of the time, preferring what is worse in every way. If that is most of the "
            "sample, the coding is probably reversed: in 'y ~ A - B', a 1 means A."
        )


def slips(task: Task, options: Options, answers: np.ndarray | None, frame: pd.DataFrame) -> Iterator[str]:
    """Say where a sign or a unit looks wrong."""
    if all((option.outcomes >= 0).all() for option in options):
        for amount in (amount for option in task.options for amount in option.amounts):
            if amount.text.strip("`") in amount.names and "loss" in amount.text.casefold():
                yield f"{amount.text} is never negative, so no option has a loss. If it holds the size of the loss, write -{amount.text}."
    if answers is None or task.kind == "binary":
        return
    if (far := _distance_outside(options, answers) > 0.5).any():
        yield (
            f"{task.label} is far outside the range of what was valued in {name_rows(frame.index[far])}. "
            "Look for a missing-value code such as -99, or a wrong unit or sign."
        )
    elif answers.ndim == 1 and (np.abs(answers) <= 0.011 * np.abs(extremes(options)).max(axis=0)).all():
        yield f"{task.label} is never above 1% of the largest amount, in {name_rows(frame.index)}. It must be in the same unit as the amounts."


def _distance_outside(options: Options, answers: np.ndarray) -> np.ndarray:
    """Measure, in ranges, how far beyond its range an answer or the nearer end of its interval lies."""
    lowest, highest = extremes(options)
    ends = answers.reshape(len(answers), -1)
    return np.maximum(ends[:, 0] - highest, lowest - ends[:, -1]) / (highest - lowest)


def _gains_meet_losses(amounts: np.ndarray) -> bool:
    return bool(((amounts > 0).any(axis=1) & (amounts < 0).any(axis=1)).any())


def _interior(theory: Theory, options: Any) -> dict[bool, np.ndarray]:
    """List the probabilities strictly between 0 and 1 that are weighted, for gains and for losses."""
    chances, is_loss = (np.hstack(part) for part in zip(*map(theory.ranks, options), strict=True))
    inside = (chances > 0) & (chances < 1)
    return {
        losses: np.unique(pd.unique(chances[inside & (is_loss == losses)]).round(9))
        for losses in (False, True)
    }


def _delays(options: Any) -> np.ndarray:
    return np.column_stack([option.delay for option in options])


def _starts_now(delays: np.ndarray) -> np.ndarray:
    """Mark the rows with an immediate option, as every present equivalent is."""
    return (delays == 0).any(axis=1) | (delays.shape[1] == 1)
