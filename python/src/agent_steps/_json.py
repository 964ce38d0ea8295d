"""JSON from whatever an agent holds."""

import base64
import dataclasses
import json
import math
from collections.abc import Mapping
from datetime import date, datetime, time, timezone
from enum import Enum
from typing import Any

MAX_DEPTH = 64


def plain(value: Any, parents: tuple[int, ...] = ()) -> Any:
    """A copy made only of JSON types. What has no JSON form becomes text."""
    if isinstance(value, Enum):
        return plain(value.value, parents)
    if value is None or isinstance(value, str | int):
        return value
    if isinstance(value, float):
        return value if math.isfinite(value) else str(value)
    if isinstance(value, bytes):
        return base64.b64encode(value).decode()
    if isinstance(value, date | time):
        return value.isoformat()
    if id(value) in parents or len(parents) >= MAX_DEPTH:
        return "..."
    parents = (*parents, id(value))
    try:
        if isinstance(value, Mapping):
            return {str(plain(key, parents)): plain(item, parents) for key, item in value.items()}
        if isinstance(value, list | tuple | set | frozenset):
            return [plain(item, parents) for item in value]
        if hasattr(value, "model_dump"):
            return plain(value.model_dump(mode="json", by_alias=True), parents)
        if dataclasses.is_dataclass(value):
            return {field.name: plain(getattr(value, field.name), parents) for field in dataclasses.fields(value)}
        return str(value)
    except Exception:
        return f"<{type(value).__name__}>"


def describe(error: BaseException) -> str:
    return f"{type(error).__name__}: {plain(error)}".removesuffix(": ")


def encode(value: Any) -> bytes:
    """Serialise a plain value. Lone surrogates are replaced, since strict parsers refuse them."""
    return json.dumps(value, ensure_ascii=False, separators=(",", ":")).encode(errors="replace")


def timestamp() -> str:
    """The time now, as RFC 3339 in UTC with microseconds."""
    return datetime.now(timezone.utc).strftime("%Y-%m-%dT%H:%M:%S.%fZ")
