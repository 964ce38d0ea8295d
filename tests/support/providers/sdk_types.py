"""Checks a request's body against the types in its provider's own Python package.

The packages are slow to import, so each is imported by the first check that needs it.
"""

import functools
import warnings
from collections.abc import Iterator
from typing import Any

from pydantic import ConfigDict, TypeAdapter

from .wire import Request


def type_errors(request: Request) -> str | None:
    try:
        if request.api == "gemini":
            _check_gemini(request.body)
        else:
            _exhaust(_adapter(request.api).validate_python([request.body]))
    except ValueError as error:
        return str(error)
    return None


@functools.cache
def _adapter(api: str) -> TypeAdapter[Any]:
    if api == "chat":
        from openai.types.chat.completion_create_params import CompletionCreateParamsStreaming as Body
    elif api == "responses":
        from openai.types.responses.response_create_params import ResponseCreateParamsStreaming as Body
    else:
        from anthropic.types.beta.message_create_params import MessageCreateParamsStreaming as Body
    with warnings.catch_warnings():
        # A type that allows unknown fields goes on doing so, as the blocks of Claude's own replies do.
        warnings.filterwarnings("ignore", ".*allows extra items")
        # Pydantic takes no settings for a TypedDict itself, but hands those of a list down to it.
        return TypeAdapter(list[Body], config=ConfigDict(extra="forbid", arbitrary_types_allowed=True))


def _exhaust(value: Any) -> None:
    """Pydantic checks the items of an `Iterable` only as they are read."""
    if isinstance(value, dict):
        value = list(value.values())
    if isinstance(value, list | Iterator):
        for item in value:
            _exhaust(item)


def _check_gemini(body: Any) -> None:
    from google.genai import types

    for content in [body.get("systemInstruction", {}), *body["contents"]]:
        types.Content.model_validate(content)
    for tool in body.get("tools", []):
        types.Tool.model_validate(tool)
    types.GenerationConfig.model_validate(body.get("generationConfig", {}))
