"""Requests that aim at one project's data. In each, `$name` stands for one of that project's `names`."""

import base64
import json
import re
from collections.abc import Mapping
from dataclasses import dataclass
from string import Template
from typing import Any

import grpc
from google.protobuf.json_format import ParseDict
from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceRequest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from support import Server
from support.traces import at, key_values, nanos, native, otlp_request, otlp_span, span_id

from .tenants import MODEL, key_of, new_id

GRPC = "/opentelemetry.proto.collector."
GRPC_STATUSES = {"INVALID_ARGUMENT": 400, "UNAUTHENTICATED": 401, "PERMISSION_DENIED": 403}


@dataclass
class Probe:
    request: str
    body: Any = None
    # Of a change: what another project's full key is answered.
    status: int = 404
    # Of a reading: its owner's answer holds figures, and not the secret.
    counts: bool = False
    # A send key may make it.
    sends: bool = False
    # It aims at the server's own agents.
    own: bool = False
    note: str = ""

    def __str__(self) -> str:
        return " ".join(filter(None, [self.request, self.note, "own" if self.own else ""]))

    def make(self, holder: Server, names: Mapping[str, str]) -> tuple[int, str]:
        """`$new` is an id that was never used."""
        request, body = json.loads(Template(json.dumps([self.request, self.body])).substitute(names, new=new_id()))
        method, target = request.split()
        if target.startswith(GRPC):
            return call_grpc(holder, target, body)
        response = holder.http.request(method, target, json=body)
        return response.status_code, response.content.decode(errors="replace")


def call_grpc(holder: Server, method: str, body: Any) -> tuple[int, str]:
    def as_base64(id: re.Match[str]) -> str:
        return base64.b64encode(bytes.fromhex(id[0])).decode()

    body = json.loads(re.sub(r'(?<=Id": ")\w+', as_base64, json.dumps(body)))
    message = ParseDict(body, ExportLogsServiceRequest() if "logs" in method else ExportTraceServiceRequest())
    with grpc.insecure_channel(f"127.0.0.1:{holder.port}", [("grpc.enable_http_proxy", 0)]) as channel:
        metadata = [("authorization", f"Bearer {key_of(holder)}")]
        try:
            return 200, str(channel.unary_unary(method)(message.SerializeToString(), metadata=metadata, timeout=60))
        except grpc.RpcError as error:
            return GRPC_STATUSES[error.code().name], error.details()


def ui(name: str, body: Any = None, **options: Any) -> Probe:
    return Probe(f"POST /ui/{name}", body or {}, **options)


def sending(path: str, body: Any, status: int, note: str = "") -> Probe:
    return Probe(f"POST {path}", body, status, sends=True, note=note)


TURN = {"turn_id": "$turn"}
STEP = {**TURN, "span_id": "llm"}
OWN_STEP = {**TURN, "span_id": "$llm"}
FILTERS = [
    *("", "q=parcel", "q=$secret", "q=$turn", "phrase=is+lost", "without=lamp", "project=$project", "turn=$turn"),
    *("id=$turn", "conversation=$conversation", "user=$user", "release=$secret", "tag=$secret", "prompt=$prompt"),
    *("meta.plan=$secret", "score.$secret=1", "input.item=$secret", "tool=$secret", "flag=error_in_result"),
    *("status=paused", "failed=true", "has=tag", "lacks=score.helpful", "sort=cost", "sort=duration", "forks=true"),
    "tests=true",
]

READINGS = [
    *(Probe(f"GET /api/v1/turns?{it}") for it in FILTERS),
    # A page that is full makes the server count.
    *(Probe(f"GET /api/v1/turns?limit=1&{it}") for it in ("", "q=parcel", "has=tag", "user=$user", "phrase=is+lost")),
    *(Probe(f"GET /api/v1/insights?{it}") for it in ("", "q=parcel", "project=$project", "group_by=release")),
    *(Probe(f"GET /api/v1/insights?group_by={it}") for it in ("project", "user", "meta.plan")),
    *(Probe(f"GET /api/v1/export?format={it}") for it in ("jsonl", "csv", "otlp", "html", "markdown")),
    *(Probe(f"GET /api/v1/export?{it}") for it in ("project=$project", "turn=$turn", "tests=true", "run=$label")),
    *(Probe(f"GET /ui/snapshot?{it}") for it in ("", "turn=$turn", "conversation=$conversation")),
    Probe("GET /api/v1/stats", counts=True),
    Probe("GET /api/v1/turns/$turn"),
    Probe("GET /api/v1/turns/$fork"),
    Probe("GET /api/v1/turns/$turn/audit"),
    Probe("GET /api/v1/turns/$turn/test"),
    Probe("GET /api/v1/turns/$turn/spans/llm"),
    Probe("GET /api/v1/turns/$turn/spans/tool/images/0"),
    Probe("GET /api/v1/turns/$paused/spans/decided/decision"),
    Probe("GET /api/v1/turns/$turn/compare/$second"),
    Probe("GET /api/v1/turns/$mine/compare/$turn"),
    Probe("GET /api/v1/turns/$turn/compare/$mine"),
    Probe("GET /api/v1/conversations/$conversation/stats", counts=True),
    Probe("GET /api/v1/conversations/$private/stats", counts=True),
    Probe("GET /api/v1/prompts/$prompt"),
    Probe("GET /api/v1/prompts/$prompt-2"),
    Probe("GET /api/v1/tests"),
    Probe("GET /api/v1/tests?id=$turn"),
    Probe("GET /api/v1/evals", counts=True),
    Probe("GET /api/v1/evals/$label"),
    Probe("GET /api/v1/evals/$run"),
    Probe("GET /api/v1/evals/$my_label?baseline=$label"),
    Probe("GET /cli/baselines/$label"),
    Probe("GET /api/v1/agents"),
    Probe("GET /api/v1/breakpoints"),
    ui("roster"),
    ui("labels"),
    ui("arrivals", counts=True),
    ui("history", {"most": 50}),
    ui("conversation_total", {"id": "$conversation"}, counts=True),
    ui("conversation_sizes", {"ids": ["$conversation", "$private"]}, counts=True),
    ui("turn_stats", TURN, counts=True),
    ui("find_in_turn", {**TURN, "text": "parcel"}),
    ui("instructions_of", TURN),
    ui("test_note", TURN, counts=True),
    ui("count_tests", {"query": "q=parcel"}, counts=True),
    ui("fork_options", STEP),
    ui("fork_origin", {"turn_id": "$fork"}),
    ui("replay_form", STEP),
    Probe("GET /api/v1/conversations/$conversation/state", own=True),
    Probe("GET /api/v1/conversations/none/state?agent=helper&user_id=$user", own=True),
    Probe("GET /api/v1/turns/$paused", own=True),
    Probe("GET /api/v1/turns/$turn/test", own=True),
    ui("roster", own=True),
    ui("history", {"most": 1000}, own=True),
    ui("fork_options", OWN_STEP, own=True),
    ui("replay_form", OWN_STEP, own=True),
]

ASSISTANTS_READINGS = [
    ("search_turns", {}),
    ("search_turns", {"project": "$project"}),
    ("count_turns", {"group_by": "release"}),
    ("list_problems", {}),
    ("compare_groups", {"first": "user=$user", "second": "release=$secret"}),
    ("compare_turns", {**TURN, "other_turn_id": "$second"}),
    ("read_turn", TURN),
    ("read_span", STEP),
    ("get_test", TURN),
    ("read_run", {}),
    ("read_run", {"label": "$label"}),
]

ADDED_STEP = otlp_request(otlp_span(2, {"input.value": "Added"}, parent=1, traceId="$turn"))
NAMED_PROJECT = otlp_request(otlp_span(1, traceId="$new"), resource={"service.name": "$project"})
EVALUATION = {
    "traceId": "$turn",
    "spanId": span_id(1),
    "timeUnixNano": nanos(1),
    "eventName": "gen_ai.evaluation.result",
    "attributes": key_values({"gen_ai.evaluation.name": "added", "gen_ai.evaluation.score.value": 0.5}),
}
LOGS = {"resourceLogs": [{"scopeLogs": [{"logRecords": [EVALUATION]}]}]}
SCORE = {"name": "added", "value": 0}
PROMPT_RUN = {"label": "$new", "turn_ids": ["$turn"], "model": MODEL}
RUN = {"id": "$new", "label": "$label", "started_at": at(60), "repeat": 2, "cases": [["added", 1]]}
MESSAGE = {"text": "Hello", "user_id": "$user"}
EVENT = {"type": "signed.up", "user_id": "$user"}
EDIT = {"scope": "user", "values": {"likes": "nothing"}, "agent": "helper", "user_id": "$user"}
REJECTION = {"decision": "reject"}


def one_span(turn: str, id: str, **fields: Any) -> Any:
    return {"spans": [native(turn, id, "tool", **fields)]}


CHANGES = [
    sending("/v1/traces", ADDED_STEP, 200),
    sending("/v1/traces", NAMED_PROJECT, 200, "naming the project"),
    sending("/v1/logs", LOGS, 200),
    sending("/api/public/otel/v1/traces", ADDED_STEP, 200),
    sending(f"{GRPC}trace.v1.TraceService/Export", ADDED_STEP, 200),
    sending(f"{GRPC}logs.v1.LogsService/Export", LOGS, 200),
    sending("/api/v1/spans", one_span("$turn", "added"), 400),
    sending("/api/v1/spans", one_span("$paused", "root"), 400, "ending a turn"),
    sending("/api/v1/spans", one_span("$new", "root", project="$project"), 200, "naming the project"),
    sending("/api/v1/spans", one_span("$new", "added", same_turn_as=["$turn"]), 200, "as an alias"),
    sending("/api/v1/spans", one_span("$new", "added", provider_ids=["reply-$turn"]), 200, "with a reply's id"),
    sending("/api/v1/import", one_span("$turn", "added"), 400),
    sending("/api/v1/import?project=$project", one_span("$new", "root"), 200),
    sending("/api/v1/turns/$turn/scores", SCORE, 400),
    Probe("DELETE /api/v1/turns/$turn/scores/$score"),
    Probe("DELETE /api/v1/turns/$turn"),
    Probe("DELETE /api/v1/turns/$turn?project=$project"),
    Probe("DELETE /api/v1/conversations/$private"),
    Probe("DELETE /api/v1/conversations/$private?project=$project"),
    Probe("DELETE /api/v1/conversations/$conversation", status=200),
    Probe("DELETE /api/v1/users/$user", status=200),
    Probe("DELETE /api/v1/users/$user?project=$project"),
    Probe("POST /api/v1/turns/$paused/cancel"),
    Probe("POST /api/v1/turns/$paused/spans/waiting/decision", REJECTION),
    Probe("POST /api/v1/turns/$turn/spans/llm/fork?wait=true", {"model": MODEL}),
    Probe("POST /api/v1/turns/$turn/spans/llm/replay", {"model": MODEL}),
    Probe("PUT /api/v1/breakpoints/added", status=204),
    Probe("PUT /api/v1/breakpoints/added?conversation=$conversation", status=204),
    Probe("DELETE /api/v1/breakpoints/$secret", status=204),
    Probe("DELETE /api/v1/breakpoints/$secret?conversation=$conversation", status=204),
    Probe("POST /api/v1/evals", PROMPT_RUN, 200),
    Probe("DELETE /api/v1/evals/$label"),
    Probe("DELETE /api/v1/evals/$run"),
    Probe("POST /cli/runs", RUN, 200),
    Probe("POST /cli/runs/$run/attempts", {"case": "$secret", "number": 2, "outcome": "failed"}),
    ui("add_score", {**TURN, "score": SCORE}, status=400),
    ui("stop_turn", {"turn_id": "$paused"}),
    ui("decide", {"turn_id": "$paused", "span_id": "waiting", "choice": REJECTION}),
    ui("fork", {**STEP, "change": {"model": MODEL}}),
    ui("ask_again", {**TURN, "change": {"model": MODEL}}),
    ui("replay", {**STEP, "change": {"model": MODEL}}),
    ui("try_prompt", {"asked": PROMPT_RUN}, status=200),
    ui("set_breakpoint", {"tool": "added", "conversation_id": None, "is_set": True}, status=200),
    Probe("POST /api/v1/conversations/$conversation/messages?wait=true", MESSAGE, 403, own=True),
    Probe("POST /api/v1/conversations/$conversation/state", EDIT, 403, own=True),
    Probe("POST /api/v1/triggers?wait=true", EVENT, 403, own=True),
    Probe("POST /api/v1/turns/$paused/cancel", own=True),
    Probe("POST /api/v1/turns/$paused/spans/$waiting/decision?wait=true", REJECTION, own=True),
    Probe("POST /api/v1/turns/$turn/spans/$llm/fork?wait=true", {}, own=True),
    Probe("DELETE /api/v1/conversations/$conversation", status=200, own=True),
    Probe("DELETE /api/v1/users/$user", status=200, own=True),
    ui("send_message", {"conversation_id": "$conversation", "message": MESSAGE}, status=403, own=True),
    ui("edit_state", {"conversation_id": "$conversation", "edit": EDIT}, status=403, own=True),
    ui("fire", {"event": EVENT}, status=403, own=True),
]
