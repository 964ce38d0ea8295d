"""The arguments of one tool call, as the panel shows and edits them."""

import inspect
from collections.abc import Callable, Collection
from inspect import Parameter
from typing import Any

from ._edits import apply_edit
from ._functions import resolve_hint
from ._json import plain
from ._types import Schema, schema

# Frameworks pass these themselves. They are not the model's choice, and often hold credentials.
INJECTED_NAMES = {"self", "cls", "run_context"}
INJECTED_TYPES = {"Agent", "Context", "RunContext", "RunContextWrapper", "Team", "ToolContext", "ToolRuntime"}
FRAMEWORKS = {"agents", "agno", "fastmcp", "google", "langchain", "langgraph", "llama_index", "mcp", "pydantic_ai"}
VARIADIC = (Parameter.VAR_POSITIONAL, Parameter.VAR_KEYWORD)


class Arguments:
    def __init__(
        self, function: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any], hide: Collection[str]
    ) -> None:
        self.bound = inspect.signature(function).bind(*args, **kwargs)
        self._passed = set(self.bound.arguments)
        self.bound.apply_defaults()
        self._parameters = self.bound.signature.parameters
        self._hints = {
            name: _hint(function, parameter)
            for name, parameter in self._parameters.items()
            if name not in hide and not _injected(parameter, self.bound.arguments[name])
        }

    def shown(self) -> dict[str, Any]:
        return {name: plain(self.bound.arguments[name]) for name in self._hints}

    def given(self) -> dict[str, Any]:
        """As a model would write them: without defaults that were left out, and with `**kwargs` spread out."""
        given: dict[str, Any] = {}
        for name in self._hints:
            if name in self._passed:
                value = self.bound.arguments[name]
                given.update(value if self._parameters[name].kind is Parameter.VAR_KEYWORD else {name: value})
        return {name: plain(value) for name, value in given.items()}

    def schema(self) -> Schema:
        definitions: Schema = {}
        result = {
            "type": "object",
            "properties": {name: schema(hint, definitions) for name, hint in self._hints.items()},
            "required": [name for name in self._hints if self._required(name)],
            "additionalProperties": False,
        }
        return {**result, "$defs": definitions} if definitions else result

    def edit(self, edited: dict[str, Any]) -> None:
        """Replace the shown arguments. An untouched one stays the same object, and an omitted one takes its default."""
        if unknown := edited.keys() - self._hints.keys():
            raise ValueError(f"there is no argument {min(unknown)!r}")
        for name, before in self.shown().items():
            if name not in edited:
                if self._required(name):
                    raise ValueError(f"the argument {name!r} is missing")
                del self.bound.arguments[name]
            elif edited[name] != before:
                self.bound.arguments[name] = apply_edit(self.bound.arguments[name], edited[name], self._hints[name])
        self.bound.apply_defaults()

    def _required(self, name: str) -> bool:
        parameter = self._parameters[name]
        return parameter.default is Parameter.empty and parameter.kind not in VARIADIC


def _injected(parameter: Parameter, value: object) -> bool:
    # Judged by the value, which works without hints. The module check keeps a user's own Team visible.
    return parameter.name in INJECTED_NAMES or any(
        kind.__name__ in INJECTED_TYPES and kind.__module__.partition(".")[0] in FRAMEWORKS
        for kind in type(value).__mro__
    )


def _hint(function: Callable[..., Any], parameter: Parameter) -> Any:
    try:
        hint: Any = resolve_hint(function, parameter.annotation)
        if parameter.kind is Parameter.VAR_POSITIONAL:
            return tuple[hint, ...]
        if parameter.kind is Parameter.VAR_KEYWORD:
            return dict[str, hint]
        return hint | None if parameter.default is None else hint
    except Exception:
        return Any
