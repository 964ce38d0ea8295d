"""What a turn shows, in a form that is easy to compare with what a program did."""

import json
import math
from collections.abc import Iterator
from typing import Any

from support import Server
from support.traces import Json

STEPS = {"tools": "tool", "model_calls": "llm", "retrievals": "knowledge"}


def shown(turn: Json) -> list[Json]:
    return [span for span in turn["spans"] if not span.get("folded")]


def read_turn(server: Server, turn_id: str) -> Json:
    """The turn's own fields, and lists of the tools, model calls and retrievals that are not folded."""
    turn = server.turn(turn_id)
    steps = {
        name: [_read_step(server, turn, span["id"]) for span in shown(turn) if span["kind"] == kind]
        for name, kind in STEPS.items()
    }
    return {
        **turn,
        **steps,
        # Some frameworks end every answer with a line break.
        "final_text": turn["final_text"] and turn["final_text"].rstrip("\n"),
        "warned": bool(turn["warnings"]),
        "shows_image": any(span.get("image_count") for span in shown(turn)),
        "tool_failures": {tool["name"]: tool["errors"] for tool in turn["stats"]["by_tool"]},
    }


def _read_step(server: Server, turn: Json, span_id: str) -> Json:
    span = server.span(turn["id"], span_id)
    given, result = span["input"], span["output"]
    messages = given.get("messages", []) if isinstance(given, dict) else []
    reply = result if isinstance(result, dict) else {}
    return {
        **span,
        **(span["usage"] or {}),
        "roles": [message.get("role") for message in messages],
        "last_message": messages[-1].get("content") if messages else None,
        "asks_for": [call["function"]["name"] for call in reply.get("tool_calls") or []],
        "reply": reply.get("content"),
        "noted": bool(span.get("note") or turn["warnings"]),
        "documents": max((len(value) for value in [result, *reply.values()] if isinstance(value, list)), default=0),
    }


def assert_holds(found: Json, wanted: Json) -> None:
    """Compares only the keys of `wanted`. One that ends in `_has` gives texts that the value must contain."""
    __tracebackhide__ = True
    if differences := list(_differences(found, wanted)):
        raise AssertionError("\n".join(differences))


def _differences(found: Json, wanted: Json, where: str = "") -> Iterator[str]:
    for key, want in wanted.items():
        got = found.get(key.removesuffix("_has"))
        if key not in STEPS:
            if not _agrees(key, got, want):
                yield f"{where}{key}: found {got!r:.300}, wanted {want!r}"
        elif len(found[key]) != len(want):
            yield f"{key}: found {[step['name'] for step in found[key]]}, wanted {len(want)}"
        else:
            for index, step in enumerate(want):
                yield from _differences(found[key][index], step, f"{key}[{index}].")


def _agrees(key: str, got: Any, want: Any) -> bool:
    if got is None or want is None:
        return got is want
    if key.endswith("_has"):
        return all(text in json.dumps(got, ensure_ascii=False) for text in (want if isinstance(want, list) else [want]))
    if key == "cost_usd":
        return math.isclose(got, want, rel_tol=1e-4)
    return bool(got == want)
