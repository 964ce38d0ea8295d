"""Sending the recordings of tests/fixtures/senders, whose README tells what the programs did."""

import json

from support import Server
from support.traces import FIXTURES, Json

from .reading import read_turn

FOLDER = FIXTURES / "senders"
QUESTION = "Where is order 123, and is it paid?"
ANSWER = "Order 123 has shipped, and it is paid."


def one_by_one(request: Json) -> list[tuple[Json, Json]]:
    """Each span, in the order that they ended, with a request that holds it alone."""
    singles = [
        (span, {"resourceSpans": [{**resource, "scopeSpans": [{**scope, "spans": [span]}]}]})
        for resource in request["resourceSpans"]
        for scope in resource["scopeSpans"]
        for span in scope["spans"]
    ]
    return sorted(singles, key=lambda single: int(single[0].get("endTimeUnixNano", 0)))


def send(server: Server, name: str, span_by_span: bool = False) -> list[Json]:
    """Returns its turns, oldest first. Logs go last when the spans go together, and first when they do not."""
    request = json.loads((FOLDER / f"{name}.json").read_text())
    singles = one_by_one(request)
    logs = [("/v1/logs", json.loads(path.read_text())) for path in FOLDER.glob(f"{name}.logs.json")]
    if span_by_span:
        posts = [*logs, *(("/v1/traces", single) for _, single in singles)]
    else:
        posts = [("/v1/traces", request), *logs]
    for route, body in posts:
        server.post(route, body)
    return [read_turn(server, trace) for trace in dict.fromkeys(span["traceId"] for span, _ in singles)]
