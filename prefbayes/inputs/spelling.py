"""When two values are one label, and how to say why they were or weren't taken for one."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Collection, Hashable, Iterable, Sequence
from decimal import Decimal
from functools import reduce
from typing import Any

import numpy as np
import pandas as pd

_MOST_LISTED = 4
# A soft hyphen, a zero-width space, marks of direction, a word joiner and a byte-order mark.
_INVISIBLE = dict.fromkeys([0xAD, 0x200B, 0x200E, 0x200F, 0x2060, 0xFEFF])
# An exponent needs its sign, which programs write: "1e5" may be a hexadecimal id.
_NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)(e[-+]\d{1,3})?", re.ASCII)
# Zeros that may tell ids apart: "007" from "7", and item "1.10" from item "1.1".
_TELLING_ZEROS = re.compile(r"[-+]?(0\d+(\.\d+)?|[1-9]\d*\.0*[1-9]\d*0)", re.ASCII)


def plain(value: Any) -> Any:
    """Give a Python scalar, undoing the float that a gap makes of a whole number."""
    if isinstance(value, np.generic):
        match value.dtype.kind:
            case "m" | "M":
                value = pd.Index([value])[0]
            case "f":
                value = float(str(value))  # the decimal that single precision was saved from
            case _:
                value = value.item()
    return int(value) if isinstance(value, float) and value.is_integer() else value


def trimmed(value: Any) -> str:
    """Spell a label so that 7, 7.0 and " 7" agree, and so do True and 1."""
    value = plain(value)
    return str(int(value) if isinstance(value, bool) else value).strip()


def key(value: Any) -> str:
    """Spell a label regardless of its type, spaces, Unicode form, case and way of writing a number."""
    return _number(_unicode(_spaces(_without_midnight(trimmed(value)))).casefold())


def identity(value: Any, apart: Collection[str] = ()) -> Hashable:
    """Give what equal labels share: the `key`, unless this spelling is among those to keep apart."""
    return (trimmed(value),) if apart and trimmed(value) in apart else key(value)


def variants(labels: Iterable[Any]) -> set[str]:
    """Find the spellings, trimmed, that share their `key` with another."""
    return {text for group in clashes(dict.fromkeys(map(trimmed, labels)), key) for text in group}


def grouped(labels: Iterable[Any], by: Callable[[Any], Hashable]) -> dict[Hashable, list[Any]]:
    """Gather labels by a function of each, in their order."""
    groups = defaultdict(list)
    for label in labels:
        groups[by(label)].append(label)
    return dict(groups)


def clashes(labels: Iterable[Any], by: Callable[[Any], Hashable]) -> list[list[Any]]:
    """Give the groups of more than one label."""
    return [group for group in grouped(labels, by).values() if len(group) > 1]


def number_or_key(value: Any) -> str:
    """Give the `key` without even the zeros that may tell ids apart."""
    text = key(value)
    return _shortest(text) if _NUMBER.fullmatch(text) else text


def difference(groups: Sequence[Sequence[Any]]) -> str:
    """Name what sets apart the spellings within some groups, as in ``"spaces or case"``."""
    steps: dict[str, Callable[[str], str]] = {
        "spaces": _spaces,
        "Unicode form": _unicode,
        "case": str.casefold,
        "the spelling of a number": number_or_key,
    }
    texts = [[_without_midnight(str(label)) for label in group] for group in groups]
    for cause in reversed(list(steps)):
        others = [step for name, step in steps.items() if name != cause]
        if all(len({_through(others, text) for text in group}) == 1 for group in texts):
            del steps[cause]
    return " or ".join(steps)


def listing(groups: Iterable[Sequence[Any]]) -> str:
    """List some groups of spellings, with escapes in those that would look alike in print."""
    shown = []
    for group in (sorted(group, key=str) for group in groups):
        alike = len({_unicode(str(label)) for label in group}) < len(group)
        shown.append(" and ".join(map(ascii if alike else repr, group)))
    rest = f"; and {len(shown) - _MOST_LISTED:,} more" if len(shown) > _MOST_LISTED else ""
    return "; ".join(shown[:_MOST_LISTED]) + rest


def _through(steps: Iterable[Callable[[str], str]], text: str) -> str:
    return reduce(lambda result, step: step(result), steps, text)


def _spaces(text: str) -> str:
    return " ".join(text.split())


def _unicode(text: str) -> str:
    return text if text.isascii() else unicodedata.normalize("NFKC", text.translate(_INVISIBLE)).strip()


def _number(text: str) -> str:
    if text.isdigit() or not _NUMBER.fullmatch(text):
        return text
    return re.sub(r"\.0+$", "", text) if _TELLING_ZEROS.fullmatch(text) else _shortest(text)


def _shortest(number: str) -> str:
    """Write a number with no needless sign, zero or exponent. As floats, long ids would merge."""
    digits = format(Decimal(number) or Decimal(0), "f")
    return digits.rstrip("0").removesuffix(".") if "." in digits else digits


def _without_midnight(text: str) -> str:
    """Let a day be the same with and without a time."""
    return text.removesuffix(" 00:00:00")
