"""What a design can't tell apart, and answers that look like a slip, found before any fitting."""

import ast
from collections.abc import Collection, Iterator
from typing import Any

import numpy as np
import pandas as pd

from prefbayes.graphs import evaluate, shared
from prefbayes.inputs import table
from prefbayes.inputs.distinct import distinct
from prefbayes.inputs.expressions import quote
from prefbayes.inputs.options import Options, Payment, dominates, extremes, stimuli
from prefbayes.inputs.tasks import Task
from prefbayes.messages import count, listing, name_rows
from prefbayes.models.planning import subject_level
from prefbayes.models.population import Population
from prefbayes.models.theories import Theory

_FEWEST_ANSWERS = 5  # below this, giving the same answer throughout is no surprise
_FEWEST_TESTS = 3
_CROWD = 5  # so many answers to each stimulus must come from several people


def cancelling(theory: Theory, options: Options) -> dict[str, str]:
    """Find the parameters on which no answer depends, each with the reason."""
    reasons = _cancelling_in_time(theory, options) if theory.discount else _unweighted(theory, options)
    if theory.prospect:
        reasons |= _cancelling_by_sign(theory, options)
    return {name: reasons[name] for name in theory.parameters if name in reasons}


def needed_beyond(theory: Theory, design: Options, options: Options) -> set[str]:
    """Name the parameters that cancel in a design, and on which answers to other options depend."""
    idle = set(cancelling(theory, options))
    if len(options) == 2 and _lambda_scales_noise(theory, _sides(design) | _sides(options)):
        idle.discard("lambda")
    return cancelling(theory, design).keys() - idle


def _cancelling_by_sign(theory: Theory, options: Options) -> dict[str, str]:
    def names(losses: bool) -> set[str]:
        return {*theory.names_in(theory.utility, losses), *theory.names_in(theory.weighting, losses)}

    sides, reasons = _sides(options), {}
    if len(sides) == 1:
        (losses,) = sides
        absent = "gains" if losses else "losses"
        reasons = dict.fromkeys(names(not losses) - names(losses), f"the design has no {absent}")
    if not _gains_meet_losses(options) and not _lambda_scales_noise(theory, sides):
        reasons["lambda"] = (
            "gains never meet losses, in a lottery or across two options. To measure loss aversion, add "
            "mixed gambles"
        )
    return reasons


def _unweighted(theory: Theory, options: Options) -> dict[str, str]:
    chances = _chances_by_parameter(theory, options)
    reason = "no probability strictly between 0 and 1 is weighted with it"
    return {name: reason for name, weighted in chances.items() if not weighted}


def _cancelling_in_time(theory: Theory, options: Options) -> dict[str, str]:
    assert theory.discount is not None
    delays, jump = _delays(options), theory.discount.jump
    reasons = {}
    if jump and not (delays.any(axis=1) & (delays.min(axis=1) == 0)).any():
        reasons[jump.name] = (
            "the sooner date is never immediate, so it discounts both options alike. To measure present "
            "bias, add choices between now and later"
        )
    if not delays.any():
        reasons = dict.fromkeys([*reasons, *theory.discount.names], "no payment is delayed")
    return reasons


def weak_points(theory: Theory, options: Options, free: Collection[str]) -> Iterator[str]:
    """Say which estimated parameters only the functional form tells apart, and what would help."""
    if "lambda" in free and not _gains_meet_losses(options):
        yield (
            "Gains never meet losses, in a lottery or across two options, so lambda only says how much less "
            "noisy choices between losses are. That is not loss aversion. Add mixed gambles, or use "
            "noise='contextual'."
        )
    curvature = [name for name in free if name.removesuffix("_loss") in theory.utility.names]
    check = _weak_discounting if theory.discount else _weak_weighting
    yield from check(theory, options, free, curvature)


def _weak_weighting(
    theory: Theory, options: Options, free: Collection[str], curvature: list[str]
) -> Iterator[str]:
    chances = {name: own for name, own in _chances_by_parameter(theory, options).items() if name in free}
    prizes = [np.where(option.outcomes != 0, option.outcomes, np.nan) for option in options]
    has_two_prizes = any((np.fmax.reduce(p, axis=1) > np.fmin.reduce(p, axis=1)).any() for p in prizes)
    if curvature and chances and not has_two_prizes:
        yield (
            "Every lottery has one non-zero outcome, so its value is w(p) u(x), and raising both to the "
            f"same power changes no preference. Only the functional form separates {listing(curvature)} "
            f"from {listing(chances)}. Use pb.DualEU, or add lotteries with two non-zero outcomes."
        )
    # The two sides are one curve, and get one message, unless losses have parameters of their own.
    for side in dict.fromkeys(tuple(theory.names_in(theory.weighting, losses)) for losses in (False, True)):
        names = [name for name in side if name in chances]
        if len(points := {point for name in names for point in chances[name]}) < len(names):
            yield (
                f"No probability but {listing(sorted(points))} is weighted, which fixes too few points of "
                f"the weighting curve to tell {listing(names)} apart. Vary the probabilities, or use "
                "weighting='linear'."
            )
        elif (
            len(points) == 1 and side != tuple(theory.names_in(theory.weighting, False)) and "lambda" in free
        ):
            yield (
                f"Losses are weighted only at a probability of {listing(points)}, so lambda and "
                f"{listing(names)} trade off. Vary the probabilities, or use weighting='linear' or "
                "separate=()."
            )
        elif idle := [name for name in names if len(points) == 1 and not _moves(theory, name, *points)]:
            yield (
                f"{listing(idle)} has no effect at a probability of {listing(points)}, and no other is "
                "weighted, so its posterior will be its prior. Vary the probabilities."
            )


def _weak_discounting(
    theory: Theory, options: Options, free: Collection[str], curvature: list[str]
) -> Iterator[str]:
    assert theory.discount is not None
    jump = theory.discount.jump.name if theory.discount.jump else ""
    names = [name for name in (jump, *theory.discount.names) if name in free]
    delays = _delays(options)
    pairs = np.unique(np.sort(delays[delays[:, 0] != delays[:, 1]], axis=1), axis=0)
    if len(pairs) < len(names):
        yield (
            f"The design has {count(len(pairs), 'pair')} of delays, too few to tell {listing(names)} apart: "
            "they merge into one discount factor for each pair. Vary the delays, or use "
            "discount='exponential'."
        )
    elif jump in free and len(names) > 1 and not pairs[:, 0].any():
        yield (
            "The sooner date is always immediate, so no answer can show a reversal of preference, and "
            f"{jump} rests on the functional form: any steep early discounting will look like present bias. "
            "Add choices in which both payments are delayed."
        )
    if curvature and names:
        yield (
            "Every option is one payment, so its value is D(t) u(x), and raising both to the same power "
            f"changes no preference. Only the functional form separates {listing(curvature)} from "
            f"{listing(names)}. Use utility='linear', or fix the curvature at a value measured elsewhere."
        )


def pooled_covariates(population: Population, options: Options) -> Iterator[str]:
    """Say where rows of one subject would be counted as independent evidence on a covariate."""
    for name, plan in population.plans.items():
        if not plan.design or plan.varies_by_subject:
            continue
        covariates = plan.design.names[plan.has_intercept :]
        harm = (
            f"{name} doesn't vary by subject, so a subject's rows count as independent evidence and the "
            "intervals are too narrow."
        )
        if population.subject:
            if between := subject_level(plan.design, plan.frame, population.subjects[0]):
                yield f"{listing(between)} describes subjects, but {harm} Let {name} be partially pooled."
        elif covariates and not plan.groups and len(plan.frame) >= _CROWD * len(stimuli(options)[0]):
            yield f"If {listing(covariates)} describes subjects, give subject=. Without it {harm}"


def odd_subjects(options: Options, answers: np.ndarray, subjects: np.ndarray, ids: pd.Index) -> Iterator[str]:
    """Flag those who never vary, and those who mostly answer against dominance."""

    def who(marked: np.ndarray) -> str:
        return f"{count(int(marked.sum()), 'subject')} ({listing(ids[marked])})" if len(ids) else "The sample"

    def by_subject(marks: np.ndarray) -> np.ndarray:
        return np.bincount(subjects, marks)

    flat, rows = answers.reshape(len(answers), -1), np.bincount(subjects)
    first = flat[np.unique(subjects, return_index=True)[1]]
    changes = by_subject((flat != first[subjects]).any(axis=1))
    if (constant := (changes == 0) & (rows >= _FEWEST_ANSWERS)).any():
        yield (
            f"{who(constant)} always gave the same answer. That bounds their parameters on one side at "
            "most, so their estimates come mostly from the prior or the population. Check that they "
            "understood the task."
        )
    if len(options) == 2:
        a_wins, b_wins = dominates(options[0], options[1]), dominates(options[1], options[0])
        tests, violations = by_subject(a_wins | b_wins), by_subject(np.where(answers == 1, b_wins, a_wins))
        cause = "the coding is probably reversed: in 'y ~ A - B', a 1 means A"
    else:
        tests, violations = rows, by_subject(_distance_outside(options, answers) > 0)
        cause = "the answers probably have the wrong sign or unit"
    if (contrary := (tests >= _FEWEST_TESTS) & (violations > tests / 2)).any():
        yield (
            f"{who(contrary)} answered against dominance most of the time, preferring what is worse in "
            f"every way. If that is most of the sample, {cause}."
        )


def reversed_choices(options: Any, answers: np.ndarray, subjects: np.ndarray) -> Iterator[str]:
    """Say if A is chosen less the more it pays. That shows reversed coding where nothing dominates."""
    if len(options) == 1:
        return
    (lowest, highest), dated = extremes(options), isinstance(options[0], Payment)
    a, b = (option.amount if dated else option.expected_value for option in options)
    both = pd.DataFrame({"lead": (a - b) / (highest - lowest + (highest == lowest)), "chose_a": answers})
    # Within a subject and a pair of dates, so that neither tastes nor waiting can explain it.
    cells = distinct(len(answers), subjects, *(_delays(options).T if dated else ()))[1]
    lead, chose_a = (both - both.groupby(cells).transform("mean")).to_numpy().T
    scale = np.linalg.norm(lead) * np.linalg.norm(chose_a)
    if scale > 1e-9 and lead @ chose_a / scale < -max(0.15, 4 / np.sqrt(len(answers))):
        yield (
            "The more A pays on average beside B, the less often it is chosen. The coding is probably "
            "reversed: in 'y ~ A - B', a 1 means that the first option was chosen."
        )


def common_slopes(population: Population) -> Iterator[str]:
    """Say where a treatment that varies within subjects is taken to move them all alike."""
    for name, plan in population.plans.items():
        if not (plan.design and population.subject and plan.varies_by_subject):
            continue
        settled = {"Intercept", *subject_level(plan.design, plan.frame, population.subjects[0])}
        settled |= {group.effect for group in plan.groups if group.factor == population.subject}
        for term, columns in plan.design.terms.items():
            if {plan.design.names[column] for column in columns} - settled:
                yield (
                    f"{term} has the same effect on every subject's {name}. If subjects differ in it, its "
                    f"interval is too narrow; adding (0 + {term} | {quote(population.subject)}) "
                    "allows for that."
                )


def lost_signs(task: Task, frame: pd.DataFrame) -> Iterator[str]:
    """Say where a column that is named as a loss enters as a gain."""
    for amount in dict.fromkeys(amount for option in task.options for amount in option.amounts):
        match amount.tree:
            case ast.Name(id=name) | ast.UnaryOp(ast.USub(), ast.Name(id=name)) if "loss" in name.casefold():
                values = table.evaluate(amount, frame)
                if (values > 0).any() and not (values < 0).any():
                    flipped = amount.text[1:] if amount.text.startswith("-") else f"-{amount.text}"
                    yield (
                        f"{amount.text} is never negative, so it counts as a gain. If it is the size of a "
                        f"loss, write {flipped}."
                    )


def stray_equivalents(task: Task, options: Options, answers: np.ndarray, rows: pd.Index) -> Iterator[str]:
    """Say where equivalents look like a missing-value code, or have the wrong unit or sign."""
    if task.kind == "binary":
        return
    largest = np.abs(extremes(options)).max(axis=0)
    sizes = np.abs(np.where(np.isfinite(answers), answers, 0)).reshape(len(answers), -1).max(axis=1)
    if (far := _distance_outside(options, answers) > 0.5).any():
        yield (
            f"{task.label} is far outside the range of what was valued in {name_rows(rows[far])}. "
            "Look for a missing-value code such as -99, or a wrong unit or sign."
        )
    elif len(answers) >= _FEWEST_ANSWERS and np.isin(answers, (0, 1)).all():
        yield (
            f"{task.label} holds only 0 and 1, but with one option it is read as an amount of money. "
            "A choice has two options, as in 'y ~ lottery(x, p) - sure(c)'."
        )
    elif (sizes <= 0.011 * largest).all():
        yield (
            f"{task.label} is never above 1% of the largest amount, in {name_rows(rows)}. It must be in the "
            "same unit as the amounts."
        )


def _distance_outside(options: Options, answers: np.ndarray) -> np.ndarray:
    """Measure, in ranges, how far beyond its range an answer or the nearer end of its interval lies."""
    lowest, highest = extremes(options)
    ends = answers.reshape(len(answers), -1)
    return np.maximum(ends[:, 0] - highest, lowest - ends[:, -1]) / (highest - lowest)


def _sides(options: Options) -> set[bool]:
    """Tell which sides of zero occur: False for gains, True for losses."""
    lowest, highest = extremes(options)
    return {losses for losses, occurs in ((False, highest > 0), (True, lowest < 0)) if occurs.any()}


def _gains_meet_losses(options: Options) -> bool:
    lowest, highest = extremes(options)
    return bool(((lowest < 0) & (highest > 0)).any())


def _lambda_scales_noise(theory: Theory, sides: set[bool]) -> bool:
    """Between pure losses lambda scales the values, which only a rule with a unit can notice."""
    return len(sides) == 2 and any(parameter.money for parameter in theory.noise.parameters)


def _chances_by_parameter(theory: Theory, options: Any) -> dict[str, set[float]]:
    """List the probabilities strictly between 0 and 1 that each weighting parameter acts on."""
    chances, is_loss = (np.hstack(part) for part in zip(*map(theory.ranks, options), strict=True))
    found: dict[str, set[float]] = {}
    for losses in (False, True):
        own = pd.unique(chances[(chances > 0) & (chances < 1) & (is_loss == losses)]).round(6)
        for name in theory.names_in(theory.weighting, losses):
            found.setdefault(name, set()).update(own.tolist())
    return found


def _moves(theory: Theory, name: str, probability: float) -> bool:
    """Tell whether a weighting parameter changes the weight of a probability."""
    assert theory.weighting is not None
    parameter = theory.parameters[name]
    centres = {p.name: shared(float(p.centre)) for p in theory.weighting.parameters}
    tried = parameter.support.from_link(shared(parameter.support.to_link(parameter.centre) + np.arange(2.0)))
    weights = theory.weighting.function(shared(probability), **centres | {name.removesuffix("_loss"): tried})
    return bool(np.ptp(evaluate(weights)[0]) > 1e-9)


def _delays(options: Any) -> np.ndarray:
    """Give each row's two dates. A present equivalent's other date is now."""
    delays = np.column_stack([option.delay for option in options])
    return np.pad(delays, [(0, 0), (0, 2 - len(options))])
