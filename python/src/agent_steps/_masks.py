"""Putting back the credentials that the server masked before a person edited the arguments."""

import re
from typing import Any

MASK = "[redacted]"
# What stands just before a mask, such as `key=` or `sk-`, tells it from the others in a text.
LABEL = re.compile(r"(?:[\w-]+\W*)?$")
LONGEST_LABEL = 100


def unmask(edited: Any, shown: Any, original: Any) -> Any:
    """`edited`, with each mask replaced by what it hid when `original` was `shown`.

    Raises ValueError rather than guess, or pass a mask to the tool.
    """
    if edited == shown:
        return original
    if isinstance(edited, dict):
        if not (isinstance(shown, dict) and isinstance(original, dict)):
            shown = original = {}
        return {key: unmask(value, shown.get(key), original.get(key)) for key, value in edited.items()}
    if isinstance(edited, list):
        if not (isinstance(shown, list) and isinstance(original, list)):
            shown = original = []
        return _unmask_list(edited, list(zip(shown, original, strict=True)))
    if isinstance(edited, str) and MASK in edited:
        return _unmask_text(edited, _hidden(shown, original))
    return edited


def _unmask_list(edited: list[Any], before: list[tuple[Any, Any]]) -> list[Any]:
    # Items may have been moved or removed, so position counts only where the content does not tell.
    items = []
    for index, item in enumerate(edited):
        same = [pair for pair in before if pair[0] == item]
        in_place = before[index] if len(edited) == len(before) else (None, None)
        items.append(unmask(item, *(same[0] if len(same) == 1 else in_place)))
    return items


def _hidden(shown: Any, original: Any) -> set[tuple[str, str]]:
    """The label and the value of each mask in a text."""
    if not (isinstance(shown, str) and isinstance(original, str)):
        return set()
    pieces = shown.split(MASK)
    found = re.fullmatch("(.+?)".join(map(re.escape, pieces)), original, re.DOTALL)
    return set(zip(map(_label, pieces), found.groups(), strict=False)) if found else set()


def _unmask_text(edited: str, hidden: set[tuple[str, str]]) -> str:
    *pieces, last = edited.split(MASK)
    text = ""
    for piece in pieces:
        values = [value for label, value in hidden if label == _label(piece)]
        if len(values) != 1:
            raise ValueError(f"it is unclear what {MASK} stands for; leave that value as it was, or type it in full")
        text += piece + values[0]
    return text + last


def _label(text: str) -> str:
    found = LABEL.search(text[-LONGEST_LABEL:])
    return found[0] if found else ""
