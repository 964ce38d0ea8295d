"""What the decorators need to know about the function that they wrap."""

import inspect
import json
import logging
from collections.abc import Callable, Collection
from types import SimpleNamespace
from typing import Any, get_type_hints

from ._types import revive

log = logging.getLogger("agent_steps")


def check_wrappable(decorator: str, function: Callable[..., Any], hide: Collection[str]) -> None:
    if inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function):
        raise TypeError(f"@{decorator} cannot wrap a generator; make the tool return its result")
    if unknown := set(hide) - inspect.signature(function).parameters.keys():
        raise TypeError(f"@{decorator} cannot hide {min(unknown)!r}: the function has no such parameter")


def name_of(function: Callable[..., Any]) -> str:
    return getattr(function, "__name__", type(function).__name__)


def is_async(function: Callable[..., Any]) -> bool:
    return inspect.iscoroutinefunction(function) or inspect.iscoroutinefunction(type(function).__call__)


def resolve_hint(function: Callable[..., Any], annotation: Any) -> Any:
    """One at a time, so that a name imported only for type checkers costs just its own hint. Raises for that one."""
    holder = SimpleNamespace(__annotations__={"hint": annotation})
    return get_type_hints(holder, getattr(inspect.unwrap(function), "__globals__", {}))["hint"]


def as_result(function: Callable[..., Any], output: Any) -> Any:
    """A recorded or typed output as the function's return type. One that does not fit stays as it is."""
    try:
        hint = resolve_hint(function, inspect.signature(function).return_annotation)
        return _rebuild(output, hint)
    except Exception as error:
        log.warning("%s returns the result that it was given as plain JSON: %s", name_of(function), error)
        return output


def _rebuild(output: Any, hint: Any) -> Any:
    # The panel sends what looks like an object or a list as one, and all else as text, whatever was meant.
    if hint is str and isinstance(output, dict | list):
        return json.dumps(output, ensure_ascii=False)
    if hint in (int, float, bool) and isinstance(output, str):
        output = json.loads(output)
    return revive(output, hint)
