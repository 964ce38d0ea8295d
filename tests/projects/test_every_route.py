"""One project's keys can neither see, count nor change another's data, by any route, server function or MCP tool.

A reading must give project A the same answer before and after B has any data, which covers counts as well as content.
A change must leave B's data as it was. B's own key then makes the same request, to show that it would have told.
"""

import json
import re
from contextlib import ExitStack, asynccontextmanager, closing
from pathlib import Path
from string import Template
from types import SimpleNamespace

import pytest
from anyio.from_thread import start_blocking_portal
from mcp import ClientSession, StdioServerParameters, stdio_client

from finding.turns import wait_for_index
from support import wait_until
from support.process import ROOT, clean_env
from support.server import binary
from support.traces import START

from .probes import ASSISTANTS_READINGS, CHANGES, GRPC, READINGS
from .tenants import OwnProject, Project

# These take more than one request to try.
TESTED_BY = {
    "GET /api/v1/events": "test_a_stream_has_no_event_of_another_project",
    "GET /api/v1/import": "test_an_import_is_followed_only_within_its_project",
    "POST /ui/scan_progress": "test_a_scan_is_followed_only_within_its_project",
    "ANY /proxy/{provider}/{*path}": "test_the_proxy_threads_calls_within_one_project",
    "GET /metrics": "test_metrics_need_a_key_for_all_projects",
    "GET /api/v1/keys": "test_only_a_full_key_for_all_projects_manages_keys",
    "POST /api/v1/keys": "test_only_a_full_key_for_all_projects_manages_keys",
    "DELETE /api/v1/keys/{name}": "test_only_a_full_key_for_all_projects_manages_keys",
}
# These neither read nor write what a project has.
HOLD_NO_DATA = {
    *("GET /healthz", "GET /signin", "POST /signin", "POST /signout", "GET /api/v1/openapi.json"),
    *("GET /assets/{version}/{*path}", "POST /v1/metrics", f"POST {GRPC}metrics.v1.MetricsService/Export"),
}


def rust(folder):
    return "".join(path.read_text() for path in (ROOT / folder).rglob("*.rs"))


def texts_of(constant):
    return re.findall(r'"(.*?)"', re.search(rf"const {constant}: .*? = (.*?);", rust("src/api"), re.S)[1])


def undescribed_routes():
    named = {
        "ingest::LANGFUSE_ROUTE": texts_of("LANGFUSE_ROUTE"),
        "method": [it for it in texts_of("METHODS") if it.startswith(GRPC)],
        # The pages are one frame, which has its own test.
        "path": [],
    }
    routes = re.findall(r"\.route\(\s*([^,]+),\s*(?:\w+::)*(\w+)\((?:\w+\)\.(\w+)\()?", rust("src/api"))
    assert len(routes) == len(re.findall(r"\.(?:route|route_service|nest|nest_service)\(", rust("src/api")))
    return {
        f"{method.upper()} {path}"
        for given, *methods in routes
        for path in ([given.strip('"')] if given.startswith('"') else named[given])
        for method in filter(None, methods)
    }


def server_functions():
    declared = re.findall(r"#\[server\b(.*?)\]", rust("src"), re.S)
    return {"POST /ui/" + re.search(r'endpoint = "(\w+)"', it)[1] for it in declared}


def test_every_route_and_server_function_is_tried(shared):
    paths = shared.get("/api/v1/openapi.json")["paths"]
    described = {f"{method.upper()} {path}" for path, methods in paths.items() for method in methods}
    routes = described | undescribed_routes() - {"POST /ui/{name}"} | server_functions()
    tried = {probe.request.partition("?")[0] for probe in READINGS + CHANGES}
    probed = {route for route in routes if any(re.fullmatch(re.sub(r"\{.*?\}", "[^/]+", route), it) for it in tried)}
    assert routes - probed == {*TESTED_BY, *HOLD_NO_DATA}, "a new route needs a probe in probes.py"
    tests = "".join(path.read_text() for path in Path(__file__).parent.glob("test_*.py"))
    assert [name for name in TESTED_BY.values() if f"def {name}(" not in tests] == []


@asynccontextmanager
async def assistant(holder):
    args = ["mcp", "--url", holder.url, "--allow-scores"]
    command = StdioServerParameters(command=str(binary()), args=args, env=clean_env(holder.directory, holder.env))
    async with stdio_client(command) as streams, ClientSession(*streams) as session:
        await session.initialize()
        yield session


def steady(text, project):
    """Less the ids that the server chose, and its clock. What was planted has times of its own."""
    for name in ("fork", "turn", "paused", "llm"):
        text = text.replace(project.names.get(name, "$"), "$")
    return re.sub(rf"(?!{START.date()})\d{{4}}-\d\d-\d\d[T ][\d:.]+", "now", text)


@pytest.fixture(scope="module")
def world(shared):
    """A has had its data all along. `before` has the answers from when B and the server's agents had none."""
    with ExitStack() as stack:
        a, b, own = (stack.enter_context(closing(it)) for it in (Project(shared), Project(shared), OwnProject(shared)))
        portal = stack.enter_context(start_blocking_portal())
        sessions = {it: stack.enter_context(portal.wrap_async_context_manager(assistant(it.full))) for it in (a, b)}
        a.share_ids_with(b)
        own.share_ids_with(b)
        # Later than B's, so that B's would be the first to have had the prompt.
        a.full.post_spans(*a.spans(a.names["turn"], 100), *a.spans(a.names["second"], 120))
        a.store_run(a.names["run"], a.names["label"], a.names["second"])
        wait_for_index(a.full)

        def read(probe, holder):
            owner = own if probe.own else b
            asker = owner if holder is owner.full else a
            names = {**owner.names, "mine": asker.names["turn"], "my_label": asker.names["label"]}
            status, text = probe.make(holder, names)
            return status, steady(text, owner)

        def ask(project, tool, arguments):
            arguments = json.loads(Template(json.dumps(arguments)).substitute(b.names))
            result = portal.call(sessions[project].call_tool, tool, arguments)
            return bool(result.is_error), result.content[0].text

        before = {str(it): [read(it, a.full), read(it, (own if it.own else b).full)] for it in READINGS}
        before |= {str(it): [ask(a, *it), ask(b, *it)] for it in ASSISTANTS_READINGS}
        b.fill()
        b.add_fork()
        own.fill()
        tools = {tool.name for tool in portal.call(sessions[a].list_tools).tools}
        yield SimpleNamespace(a=a, b=b, own=own, read=read, ask=ask, before=before, tools=tools)


@pytest.mark.parametrize("probe", READINGS, ids=str)
def test_a_reading_neither_shows_nor_counts_another_project(world, probe):
    a, owner = world.a, world.own if probe.own else world.b
    strangers_before, owners_before = world.before[str(probe)]
    status, text = world.read(probe, owner.full)
    assert status == 200 and (status, text) != owners_before, text
    assert probe.counts or owner.secret in text

    status, text = world.read(probe, a.full)
    assert (status, text) == strangers_before
    assert status in (200, 400, 403, 404) and (owner.secret not in text or "$secret" in probe.request)
    readers_status, readers_text = world.read(probe, a.read)
    assert readers_status == status and readers_text.count(owner.secret) == text.count(owner.secret)


def test_a_send_key_reads_nothing_even_of_its_own_project(world):
    statuses = {str(it): world.read(it, world.b.send)[0] for it in READINGS}
    assert {request: status for request, status in statuses.items() if status != 403} == {}


def test_the_pages_are_one_frame_for_every_project(world):
    for page in texts_of("PAGES"):
        frames = [it.full.http.get(page, params={"turn": world.b.names["turn"]}) for it in (world.a, world.b)]
        assert frames[0].text == frames[1].text and world.b.secret not in frames[0].text


def test_every_mcp_tool_is_tried(world):
    assert world.tools == {tool for tool, _ in ASSISTANTS_READINGS} | {"score_turn"}


@pytest.mark.parametrize("asked", ASSISTANTS_READINGS, ids=lambda it: " ".join([it[0], *it[1]]))
def test_an_assistant_neither_sees_nor_counts_another_project(world, asked):
    strangers_before, owners_before = world.before[str(asked)]
    failed, text = world.ask(world.b, *asked)
    assert not failed and text != owners_before[1], text
    assert world.ask(world.a, *asked) == strangers_before


def test_an_assistant_cannot_score_another_projects_turn(world):
    score = {"turn_id": "$second", "name": "added", "value": 0}
    scores = [
        (world.ask(it, "score_turn", score)[0], len(world.b.full.turn(world.b.names["second"])["scores"]))
        for it in (world.a, world.b)
    ]
    assert scores == [(True, 0), (False, 1)]


@pytest.mark.parametrize("probe", CHANGES, ids=str)
def test_a_change_does_not_reach_another_project(shared, echo, a, probe):
    with closing(OwnProject(shared) if probe.own else Project(shared)) as owner:
        owner.fill()
        a.share_ids_with(owner)
        a.full.post_spans(*a.spans(a.names["turn"]))

        def contents():
            return [*owner.contents(), sum(owner.secret in str(it.body) for it in echo.requests)]

        before = contents()
        answers = [probe.make(it, owner.names) for it in (owner.read, a.send, a.full)]
        assert contents() == before
        assert [status for status, _ in answers] == [403, probe.status if probe.sends else 403, probe.status], answers
        assert owner.secret not in str(answers[1:]) + a.full.http.get("/api/v1/export").text

        status, text = probe.make(owner.send if probe.sends else owner.full, owner.names)
        assert status in (200, 204), text
        wait_until(lambda: contents() != before, "the project's own key to change something")
