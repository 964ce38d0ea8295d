"""Type hints as JSON Schema, and JSON back into the hinted types."""

import base64
import dataclasses
import types
from collections import abc
from datetime import date, datetime, time
from decimal import Decimal
from enum import Enum
from pathlib import Path
from typing import Annotated, Any, Literal, Union, get_args, get_origin, get_type_hints, is_typeddict
from uuid import UUID

from ._json import plain

Schema = dict[str, Any]

SCALARS = {str: "string", bool: "boolean", int: "integer", float: "number", type(None): "null"}
ARRAYS = (list, tuple, set, frozenset, abc.Sequence, abc.Set)
OBJECTS = (dict, abc.Mapping)
UNIONS = (Union, types.UnionType)
FROM_TEXT: dict[type, abc.Callable[[str], object]] = {
    datetime: lambda text: datetime.fromisoformat(text.replace("Z", "+00:00")),
    date: date.fromisoformat,
    time: time.fromisoformat,
    bytes: base64.b64decode,
    Decimal: Decimal,
    Path: Path,
    UUID: UUID,
}


def schema(hint: Any, definitions: Schema, parents: tuple[Any, ...] = ()) -> Schema:
    """What is not understood allows anything. Pydantic models add their shared parts to `definitions`."""
    base, args = get_origin(hint) or hint, get_args(hint)

    def of(inner: Any) -> Schema:
        return schema(inner, definitions, (*parents, hint))

    if base is Annotated:
        return of(args[0])
    if base is Literal:
        return {"enum": plain(args)}
    if base in UNIONS:
        return {"anyOf": [of(arg) for arg in args]}
    if not isinstance(base, type) or hint in parents:
        return {}
    if base in SCALARS:
        return {"type": SCALARS[base]}
    if base in FROM_TEXT:
        return {"type": "string"}
    if base in ARRAYS:
        return {"type": "array", "items": of(args[0])} if args and not _is_fixed(hint) else {"type": "array"}
    if base in OBJECTS:
        return {"type": "object", "additionalProperties": of(args[1])} if args else {"type": "object"}
    if issubclass(base, Enum):
        return {"enum": plain(list(base))}
    try:
        if hasattr(base, "model_json_schema"):
            model: Schema = base.model_json_schema()
            definitions.update(model.pop("$defs", {}))
            return model
        if dataclasses.is_dataclass(base) or is_typeddict(base):
            return {"type": "object", "properties": {name: of(inner) for name, inner in get_type_hints(base).items()}}
    except Exception:
        return {"type": "object"}  # Its fields' hints cannot be resolved; the call can still be approved.
    return {}


def revive(value: Any, hint: Any) -> Any:
    """Undo `plain` for a value of this type. Raises if the value does not fit."""
    base, args = get_origin(hint) or hint, get_args(hint)
    if base is Annotated:
        return revive(value, args[0])
    if base is Literal:
        return args[plain(args).index(value)]
    if base in UNIONS:
        return _revive_union(value, args)
    if not isinstance(base, type):
        return value
    if base in SCALARS:
        return float(value) if base is float and type(value) is int else _expect(value, base)
    if base in FROM_TEXT:
        return FROM_TEXT[base](_expect(value, str))
    if base in ARRAYS:
        hints = args if _is_fixed(hint) else [args[0] if args else Any] * len(_expect(value, list))
        items = [revive(item, inner) for item, inner in zip(_expect(value, list), hints, strict=True)]
        return {abc.Sequence: list, abc.Set: set}.get(base, base)(items)
    if base in OBJECTS:
        keys, values = args or (Any, Any)
        pairs = _expect(value, dict).items()
        return {int(key) if keys is int else revive(key, keys): revive(item, values) for key, item in pairs}
    if issubclass(base, Enum):
        return base(value)
    if hasattr(base, "model_validate"):
        return base.model_validate(value)
    if dataclasses.is_dataclass(base) or is_typeddict(base):
        fields = get_type_hints(base)
        parts = {name: revive(item, fields.get(name, Any)) for name, item in _expect(value, dict).items()}
        return _build(base, parts)
    return value


def _build(kind: type, parts: dict[str, Any]) -> Any:
    """A dataclass may have fields that its constructor does not take."""
    fields = dataclasses.fields(kind) if dataclasses.is_dataclass(kind) else ()
    set_later = {field.name for field in fields if not field.init} & parts.keys()
    built = kind(**{name: part for name, part in parts.items() if name not in set_later})
    for name in set_later:
        object.__setattr__(built, name, parts[name])  # It may be frozen.
    return built


def _revive_union(value: Any, options: tuple[Any, ...]) -> Any:
    if type(value) in options:
        return value
    for option in options:
        try:
            return revive(value, option)
        except (TypeError, ValueError, ArithmeticError):
            continue
    raise ValueError(f"{value!r} fits none of its allowed types")


def _expect(value: Any, kind: type) -> Any:
    if type(value) is not kind:
        raise TypeError(f"expected {kind.__name__}, got {value!r}")
    return value


def _is_fixed(hint: Any) -> bool:
    return get_origin(hint) is tuple and bool(get_args(hint)) and get_args(hint)[-1] is not Ellipsis
