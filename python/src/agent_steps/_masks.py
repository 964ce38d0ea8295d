"""Putting back the credentials that the server masked before a person edited the arguments."""

import re
from typing import Any

MASK = "[redacted]"
# A mask with the text that touches it.
CONTEXT = re.compile(r"(\S*)" + re.escape(MASK) + r"([\s&\"',;@]?)")


def unmask(edited: Any, original: Any) -> Any:
    """`edited`, with each mask replaced by what it hides. Raises ValueError rather than pass a mask to the tool."""
    if isinstance(edited, dict):
        before = original if isinstance(original, dict) else {}
        return {key: unmask(value, before.get(key)) for key, value in edited.items()}
    if isinstance(edited, list):
        return _unmask_list(edited, original if isinstance(original, list) else [])
    if not isinstance(edited, str) or MASK not in edited:
        return edited
    if _shows(edited, original):
        return original
    if not isinstance(original, str):
        raise _unclear()
    return edited if MASK in original else CONTEXT.sub(lambda mask: _in_text(mask, original), edited)


def _unmask_list(edited: list[Any], original: list[Any]) -> list[Any]:
    # Items may have been moved or removed, so position counts only where the content does not tell.
    items = []
    for index, item in enumerate(edited):
        same = [before for before in original if _shows(item, before)]
        in_place = original[index] if len(edited) == len(original) else None
        items.append(same[0] if len(same) == 1 else unmask(item, in_place))
    return items


def _shows(shown: Any, original: Any) -> bool:
    """Whether masking `original` could have given `shown`."""
    if isinstance(shown, dict) and isinstance(original, dict):
        return shown.keys() == original.keys() and all(_shows(shown[key], original[key]) for key in shown)
    if isinstance(shown, list) and isinstance(original, list):
        return len(shown) == len(original) and all(map(_shows, shown, original))
    if shown == MASK:
        return original is not None
    if isinstance(shown, str) and isinstance(original, str):
        return re.fullmatch(".+".join(map(re.escape, shown.split(MASK))), original, re.DOTALL) is not None
    return bool(shown == original)


def _in_text(mask: re.Match[str], original: str) -> str:
    """A mask in edited text is found by the name just before it, such as `key=` or `sk-`."""
    before, after = mask.groups()
    name = re.search(r"[\w-]+\W*$", before)
    end = re.escape(after) if after.strip() else r"[\s&]|$"
    found = set(re.findall(rf"(?<![\w-]){re.escape(name[0])}(\S+?)(?={end})", original)) if name else set()
    if len(found) != 1 or MASK in before:
        raise _unclear()
    return f"{before}{found.pop()}{after}"


def _unclear() -> ValueError:
    return ValueError(f"it is unclear what {MASK} stands for; leave that value as it was, or type it in full")
