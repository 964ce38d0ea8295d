"""Making traces, as native spans and as OTLP, and picking spans out of a turn."""

import json
from collections.abc import Mapping
from datetime import datetime, timedelta, timezone
from pathlib import Path
from typing import Any

from .server import Server
from .waiting import wait_until

FIXTURES = Path(__file__).resolve().parents[1] / "fixtures"
START = datetime(2026, 3, 1, 12, tzinfo=timezone.utc)
TRACE = "0af7651916cd43dd8448eb211c80319c"

Json = dict[str, Any]


def at(seconds: float) -> str:
    return (START + timedelta(seconds=seconds)).isoformat()


def native(turn: str, id: str, kind: str, start: float = 0, end: float = 1, **fields: Any) -> Json:
    """A finished span. Any but `root` is a child of `root`."""
    times = {"started_at": at(start), "ended_at": at(end)}
    parent = {} if id == "root" else {"parent_id": "root"}
    return {"turn_id": turn, "id": id, "kind": kind, "name": id, "status": "ok", **times, **parent, **fields}


def usage(input_tokens: int, output_tokens: int, **shares: int) -> Json:
    return {"input_tokens": input_tokens, "output_tokens": output_tokens, **shares}


def any_value(value: Any) -> Json:
    if isinstance(value, Mapping):
        return {"kvlistValue": {"values": key_values(value)}}
    if isinstance(value, list):
        return {"arrayValue": {"values": [any_value(item) for item in value]}}
    name = {bool: "boolValue", int: "intValue", float: "doubleValue", str: "stringValue"}[type(value)]
    return {name: value}


def key_values(attributes: Mapping[str, Any]) -> list[Json]:
    return [{"key": key, "value": any_value(value)} for key, value in attributes.items()]


def nanos(seconds: float) -> str:
    return str(int(START.timestamp()) * 10**9 + round(seconds * 10**9))


def span_id(number: int) -> str:
    return f"{number:016x}"


def otlp_span(
    number: int, attributes: Mapping[str, Any] | None = None, parent: int = 0, name: str = "span", **fields: Any
) -> Json:
    """Span 1 lasts 10 s; span N starts N s in and lasts half a second."""
    start, end = (0, 10) if number == 1 else (number, number + 0.5)
    return {
        "traceId": TRACE,
        "spanId": span_id(number),
        "parentSpanId": span_id(parent) if parent else "",
        "name": name,
        "startTimeUnixNano": nanos(start),
        "endTimeUnixNano": nanos(end),
        "attributes": key_values(attributes or {}),
        **fields,
    }


def otlp_request(*spans: Json, scope: str = "tests", resource: Mapping[str, Any] | None = None) -> Json:
    described = {"attributes": key_values(resource or {"service.name": "shop"})}
    return {"resourceSpans": [{"resource": described, "scopeSpans": [{"scope": {"name": scope}, "spans": spans}]}]}


def send_otlp(server: Server, *spans: Json, **options: Any) -> Any:
    """Returns the turn."""
    assert server.post("/v1/traces", otlp_request(*spans, **options)) == {}
    return server.turn(TRACE)


def of_kind(turn: Json, *kinds: str) -> list[Json]:
    return [span for span in turn["spans"] if span["kind"] in kinds]


def detail(server: Server, turn: Json, kind: str) -> Any:
    """The turn's only span of this kind, in full."""
    (span,) = of_kind(turn, kind)
    return server.span(turn["id"], span["id"])


def everything(server: Server) -> Json:
    """Every turn with its spans in full, less the counters that say how often each was written."""
    turns = {}
    for listed in server.turns(limit=1000):
        turn = server.turn(listed["id"])
        spans = [{**server.span(turn["id"], span["id"]), "revision": 0} for span in turn["spans"]]
        turns[turn["id"]] = {**turn, "revision": 0, "spans": spans}
    return turns


def pick(record: Mapping[str, Any], *keys: str) -> tuple[Any, ...]:
    return tuple(record.get(key) for key in keys)


def wait_for_span(server: Server, kind: str, status: str, timeout: float = 60) -> Json:
    def found() -> Json | None:
        spans = (span for turn in server.turns() for span in of_kind(server.turn(turn["id"]), kind))
        # A tool's span above a paused call shows as paused too, but has no pause to decide on.
        is_held = status == "paused" and kind == "tool"
        return next((it for it in spans if it["status"] == status and (it.get("pause") or not is_held)), None)

    return wait_until(found, f"a {status} {kind} span", timeout)


def expected_turns() -> dict[str, list[Json]]:
    """What each recording holds, by its path under FIXTURES."""
    return dict(json.loads((FIXTURES / "formats/expected.json").read_text()))


def assert_turns(server: Server, expected: list[Json]) -> None:
    """Compares the keys that each expected turn has, oldest turn first."""
    turns = [server.turn(turn["id"]) for turn in reversed(server.turns())]
    assert len(turns) == len(expected)
    for turn, wanted in zip(turns, expected, strict=True):
        tools = [span["name"] for span in of_kind(turn, "tool", "knowledge") if span["name"] in wanted.get("tools", [])]
        found = {**turn, "tools": sorted(tools), "agents": [a for a in wanted.get("agents", []) if a in turn["agents"]]}
        assert {key: found[key] for key in wanted} == wanted
