"""Applying a person's edit of a value's JSON to the value itself."""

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
        return type(changed)(_merge_items(original, unchanged, changed))
    if isinstance(original, type(changed)):
        _merge_attributes(original, unchanged, changed)
    return changed


def _merge_items(original: Any, unchanged: Any, changed: Any) -> list[Any]:
    """Items may have been added, removed or moved, and one item's secret must never reach another."""
    sources = [[at for at, shown in enumerate(unchanged) if _same(shown, item)] for item in changed]
    if len(changed) == len(unchanged) and all(at in alike or not alike for at, alike in enumerate(sources)):
        return list(map(_merge, original, unchanged, changed))
    kept = {alike[0] for alike in sources if len(alike) == 1}
    hides_more = any(not _same(item, unchanged[at]) for at, item in enumerate(original) if at not in kept)
    if hides_more and any(len(alike) != 1 for alike in sources):
        raise ValueError("it is unclear which item was edited; add, remove or move items without editing others")
    return [original[alike[0]] if len(alike) == 1 else item for item, alike in zip(changed, sources, strict=True)]


def _merge_attributes(original: Any, unchanged: Any, changed: Any) -> None:
    """Into `changed`, which has worked out afresh whatever it derives from its fields."""
    if hasattr(changed, "model_fields_set"):
        for name in list(changed.model_fields_set - original.model_fields_set):
            if _same(getattr(unchanged, name, None), getattr(changed, name)):
                changed.model_fields_set.discard(name)
        changed.model_fields_set.update(original.model_fields_set)
        for part in ("__dict__", "__pydantic_private__", "__pydantic_extra__"):
            whole, shown, edited = (getattr(it, part) for it in (original, unchanged, changed))
            for name in whole or ():
                # What a factory makes differs each time, and so says nothing about the edit.
                is_fresh = getattr(changed.__private_attributes__.get(name), "default_factory", None)
                if is_fresh or name not in shown:
                    edited[name] = whole[name]
                elif name in edited:
                    edited[name] = _merge(whole[name], shown[name], edited[name])
    elif dataclasses.is_dataclass(changed):
        for name in {*getattr(original, "__dict__", ()), *(field.name for field in dataclasses.fields(changed))}:
            parts = (getattr(it, name, None) for it in (original, unchanged, changed))
            object.__setattr__(changed, name, _merge(*parts))  # It may be frozen.
