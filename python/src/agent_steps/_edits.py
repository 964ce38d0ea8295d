"""Applying a person's edit of a value's JSON to the value itself."""

import copy
import dataclasses
from collections.abc import Mapping
from typing import Any

from ._json import plain
from ._types import revive


def apply_edit(original: Any, edited: Any, hint: Any) -> Any:
    """JSON leaves out secrets, excluded fields and types, so only the parts that were edited are taken from it."""
    changed = revive(edited, hint)
    try:
        unchanged = revive(plain(original), hint)
    except Exception:
        return changed  # The original does not fit its own hint, so its parts cannot be matched up.
    return _merge(original, unchanged, changed)


def _same(first: Any, second: Any) -> bool:
    """Equality may skip fields, and JSON hides secrets, so either alone could miss an edit."""
    return bool(first == second and plain(first) == plain(second))


def _merge(original: Any, unchanged: Any, changed: Any) -> Any:
    if type(unchanged) is not type(changed):
        return changed
    if _same(unchanged, changed):
        return original
    if isinstance(changed, dict) and isinstance(original, Mapping) and len(original) == len(unchanged):
        known = dict(zip(unchanged, original.items(), strict=True))  # Keys may have changed type too.
        return dict(
            (known[key][0], _merge(known[key][1], unchanged[key], item)) if key in known else (key, item)
            for key, item in changed.items()
        )
    if isinstance(changed, list | tuple) and isinstance(original, list | tuple):
        return type(changed)(_merge_item(original, unchanged, changed, at) for at in range(len(changed)))
    if isinstance(original, type(changed)) and (fields := _field_names(changed)):
        result = copy.copy(original)
        for name in fields:
            parts = (getattr(it, name, None) for it in (original, unchanged, changed))
            object.__setattr__(result, name, _merge(*parts))  # It may be frozen.
        return result
    return changed


def _merge_item(original: Any, unchanged: Any, changed: Any, at: int) -> Any:
    """Items may have been added, removed or moved."""
    item = changed[at]
    if at < len(unchanged) and _same(unchanged[at], item):
        return original[at]
    for kept, shown in zip(original, unchanged, strict=True):
        if _same(shown, item):
            return kept
    return _merge(original[at], unchanged[at], item) if len(unchanged) == len(changed) else item


def _field_names(value: Any) -> list[str]:
    if dataclasses.is_dataclass(value):
        return [field.name for field in dataclasses.fields(value)]
    # Extra fields are not attributes, so a model that has them is taken as it was edited.
    return [] if getattr(value, "model_extra", None) else list(getattr(type(value), "model_fields", ()))
