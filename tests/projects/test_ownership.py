"""Which project a turn, a score, a test run or a breakpoint belongs to."""

import json
import sys

import pytest
from opentelemetry.exporter.otlp.proto.grpc.trace_exporter import OTLPSpanExporter as GrpcExporter
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter as HttpExporter
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor

from support import wait_until
from support.agents import column, refusal
from support.operating import child, otlp_request, root, turn_ids
from support.process import ROOT
from support.traces import pick

from .tenants import (
    CONFIG,
    INGEST_TOKEN,
    MODEL,
    OWN_PROJECT,
    TOKENS,
    OwnProject,
    Project,
    holding,
    key_of,
    new_id,
    new_key,
    status_of,
)


def export(holder, **params):
    return holder.http.get("/api/v1/export", params=params).content


@pytest.mark.parametrize("protocol", ["http", "grpc"])
def test_opentelemetrys_spans_are_filed_under_the_keys_project_whatever_they_say(shared, a, b, protocol):
    headers = {"authorization": f"Bearer {key_of(a.send)}"}
    if protocol == "http":
        exporter = HttpExporter(f"{shared.url}/v1/traces", headers=headers)
    else:
        exporter = GrpcExporter(shared.url, headers=headers, channel_options=(("grpc.enable_http_proxy", 0),))
    provider = TracerProvider(resource=Resource({"service.name": b.name}))
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    tracer = provider.get_tracer("shop")
    with tracer.start_as_current_span("agent"), tracer.start_as_current_span("step"):
        pass
    provider.shutdown()
    assert [pick(it, "project", "span_count") for it in a.read.turns()] == [(a.name, 2)]
    assert a.read.get("/api/v1/stats") == {"turns": 1, "spans": 2} and b.read.turns() == []


def test_run_reports_with_a_projects_key(shared, echo, cli, a):
    program = ROOT / "examples/program/agent.py"
    env = {**echo.env, **a.full.env}
    result = cli("run", "--url", shared.url, "--project", "other", "--", sys.executable, program, a.secret, env=env)
    assert result.returncode == 0, result.stderr
    assert [pick(it, "project", "user_message", "status") for it in a.read.turns()] == [(a.name, a.secret, "ok")]


def test_run_needs_only_a_send_key_to_record(shared, echo, cli, a):
    program = ROOT / "examples/program/agent.py"
    result = cli("run", "--url", shared.url, "--", sys.executable, program, a.secret, env={**echo.env, **a.send.env})
    assert result.returncode == 0, result.stderr
    assert column(a.read.turns(), "user_message") == [a.secret]


def test_commands_read_with_a_projects_key(shared, cli, a, b):
    for project in (a, b):
        project.full.post_spans(*project.spans(project.names["turn"]))
    for command in ("traces", "export"):
        printed = cli(command, "--url", shared.url, env=a.read.env).stdout
        assert a.secret in printed and b.secret not in printed
    assert [cli("show", b.names["turn"], "--url", shared.url, env=it.read.env).returncode for it in (a, b)] == [1, 0]


def test_only_the_spans_for_another_projects_turn_are_rejected_and_the_reason_does_not_name_it(a, b):
    theirs = b.names["turn"]
    b.send.post_spans(root(theirs))
    receipt = a.send.post_spans(child("added", theirs), root(a.names["turn"]))
    assert pick(receipt, "accepted", "rejected") == (1, 1) and "project" in receipt["problems"][0]
    partly = a.send.post("/v1/traces", otlp_request(theirs, {}))["partialSuccess"]
    assert int(partly["rejectedSpans"]) == 1 and "project" in partly["errorMessage"]
    assert b.name not in str([receipt, partly]) and turn_ids(a.read) == [a.names["turn"]]


def test_no_key_moves_a_turn_that_a_projects_key_sent(shared, a, b):
    id = a.names["turn"]
    a.send.post_spans(child("first", id))
    for holder in (shared, holding(shared, INGEST_TOKEN), new_key(shared, "full"), new_key(shared, "send"), b.full):
        holder.http.post("/api/v1/spans", json={"spans": [root(id, project=b.name, status="running")]})
        holder.http.post("/api/v1/import", json={"spans": [root(id, status="running")]}, params={"project": b.name})
        assert shared.turn(id)["project"] == a.name and b.read.turns() == []


def test_a_send_key_for_all_projects_names_a_turns_project_once(shared, a, b):
    sender, id = new_key(shared, "send"), new_id()
    sender.post_spans(child("first", id, project="gateway"))
    sender.post_spans(root(id, project=a.name, status="running"))
    assert turn_ids(a.read) == [id]
    for span in (root(id, project=b.name), child("second", id, project=b.name)):
        sender.http.post("/api/v1/spans", json={"spans": [span]})
    assert (turn_ids(a.read), turn_ids(b.read)) == ([id], [])


def test_a_turn_with_no_project_is_no_projects(shared, a):
    id = new_id()
    shared.post_spans(root(id))
    refusal(a.full.http.post("/api/v1/spans", json={"spans": [child("added", id)]}), 400)
    assert status_of(a.full, f"/api/v1/turns/{id}") == 404 and shared.turn(id)["project"] is None


def test_an_early_score_waits_only_for_a_turn_of_its_own_project(a, b):
    id = new_id()
    for project in (a, b):
        project.send.post(f"/api/v1/turns/{id}/scores", {"name": project.secret, "value": 1})
    b.send.post_spans(root(id))
    assert column(b.read.turn(id)["scores"], "name") == [b.secret]


def test_an_early_score_is_neither_replaced_nor_removed_by_another_project(a, b):
    path, score = f"/api/v1/turns/{b.names['turn']}/scores", {"name": "helpful", "author": "ann"}
    early = b.send.post(path, {**score, "value": 1})
    a.send.post(path, {**score, "value": 0})
    a.full.http.delete(f"{path}/{early['id']}")
    b.send.post_spans(root(b.names["turn"]))
    assert column(b.read.turn(b.names["turn"])["scores"], "value") == [1]


@pytest.mark.parametrize("sender", ["its own key", "a key for all projects"])
def test_a_replys_id_that_one_project_has_seen_does_not_catch_anothers_turn(shared, a, b, sender):
    """Some local models number their replies, so two projects do meet the same id."""
    id = b.names["turn"]
    a.send.post_spans(*a.spans(a.names["turn"]), child("llm", a.names["turn"], provider_ids=[f"reply-{id}"]))
    (b.send if sender == "its own key" else new_key(shared, "send")).post_spans(*b.spans(id, project=b.name))
    assert turn_ids(b.read) == [id] and b.secret.encode() not in export(a.read)


@pytest.mark.parametrize("kind", ["conversation", "user"])
def test_two_projects_use_one_id_and_a_deletion_can_name_one_of_them(shared, a, b, kind):
    a.share_ids_with(b)
    for project in (a, b):
        project.send.post_spans(*project.spans(project.names["turn"]))
    path = f"/api/v1/{kind}s/{a.names[kind]}"
    assert len(shared.turns(**{kind: a.names[kind]})) == 2
    assert shared.http.delete(path, params={"project": a.name}).json() == {"deleted_turns": 1}
    assert (turn_ids(a.read), turn_ids(b.read)) == ([], [b.names["turn"]])


def test_a_turn_is_not_deleted_under_another_projects_name(shared, a, b):
    a.send.post_spans(root(a.names["turn"]))
    path = f"/api/v1/turns/{a.names['turn']}"
    assert [shared.http.delete(path, params={"project": it.name}).status_code for it in (b, a)] == [404, 200]


def test_a_conversation_id_that_the_servers_agent_uses_is_free_in_other_projects(shared, echo, a):
    own = OwnProject(shared)
    a.share_ids_with(own)
    conversation = own.names["conversation"]
    own.full.send(own.secret, conversation)
    a.send.post_spans(root(a.names["turn"], conversation_id=conversation, input=a.secret, output=a.secret))
    assert own.full.send("Pay Ann", conversation)["status"] == "paused"
    # The last request may be that of a run which an earlier test left going.
    [sent] = (str(it.body) for it in echo.requests if own.secret in str(it.body) and "Pay Ann" in str(it.body))
    assert a.secret not in sent
    assert a.full.http.delete(f"/api/v1/conversations/{conversation}").json() == {"deleted_turns": 1}


def test_only_keys_of_the_servers_own_project_see_its_agents(shared, a):
    assert pick(a.full.get("/api/v1/agents"), "agents", "triggers", "config_file") == ([], [], None)
    own = OwnProject(shared)
    assert column(own.read.get("/api/v1/agents")["agents"], "name") == ["helper"]
    assert own.full.send("Hello", new_id())["project"] == OWN_PROJECT


def test_a_fork_and_a_prompts_run_stay_in_their_originals_project(shared, a):
    id = a.names["turn"]
    a.send.post_spans(*a.spans(id))
    for holder in (a.full, shared):
        forked = holder.post(f"/api/v1/turns/{id}/spans/llm/fork", {"model": MODEL}, wait=True)
        assert pick(a.read.turn(forked["id"]), "project", "status") == (a.name, "ok")
    a.full.post("/api/v1/evals", {"label": "shorter", "turn_ids": [id], "model": MODEL})
    [tried] = wait_until(lambda: a.read.get("/api/v1/evals/shorter")["cases"][0]["turn_ids"], "the try to end")
    assert a.read.turn(tried)["project"] == a.name


def test_a_prompt_is_not_tried_on_another_projects_turn(echo, a, b):
    b.send.post_spans(*b.spans(b.names["turn"]))

    def outcome(project):
        project.full.post("/api/v1/evals", {"label": "tried", "turn_ids": [b.names["turn"]], "model": MODEL})
        [attempt] = wait_until(lambda: project.read.get("/api/v1/evals/tried")["cases"][0]["attempts"], "the try")
        return attempt["outcome"], b.secret in str([it.body for it in echo.requests])

    assert [outcome(a), outcome(b)] == [("error", False), ("passed", True)]
    assert b.secret not in str(a.read.get("/api/v1/evals/tried"))


def test_a_forks_history_has_no_turn_of_another_project_with_that_conversation_id(echo, a, b):
    a.share_ids_with(b)
    b.send.post_spans(*b.spans(b.names["turn"]))
    a.send.post_spans(*a.spans(a.names["turn"], 20))
    a.add_fork()
    origin = a.read.post("/ui/fork_origin", {"turn_id": a.names["fork"]})
    assert b.secret not in str([origin, echo.requests[-1].body, export(a.read)])


def test_test_runs_belong_to_the_project_of_the_key_that_stored_them(shared, echo, cli, tmp_path, a, b):
    (tmp_path / "agent-steps.toml").write_text(CONFIG)
    (tmp_path / "hello.toml").write_text('agent = "helper"\nmessage = "Hello"\n[expect]\nstatus = "ok"\n')

    def test(project, *flags):
        return cli("test", "hello.toml", "--url", shared.url, *flags, env={**echo.env, **project.full.env})

    stored = test(a, "--label", "main")
    assert stored.returncode == 0, stored.stderr
    assert [test(it, "--baseline", "main").returncode for it in (a, b)] == [0, 2]
    assert column(a.read.turns(run="main"), "project") == [a.name]
    assert test(b, "--label", "main").returncode == 0
    assert a.full.http.delete("/api/v1/evals/main").json() == {"deleted_turns": 1}
    assert a.read.get("/api/v1/evals")["runs"] == [] and len(b.read.turns(run="main")) == 1


def test_a_run_that_names_another_projects_turn_or_run_neither_shows_nor_deletes_it(a, b):
    b.fill()
    before = b.contents()
    record = {"id": a.names["run"], "label": "mine", "baseline": b.names["run"], "repeat": 1, "cases": [["one", 1]]}
    a.full.http.post("/cli/runs", json={**record, "id": b.names["run"]})
    a.full.post("/cli/runs", record)
    attempt = {"case": "one", "number": 1, "outcome": "passed", "turn_id": b.names["turn"]}
    a.full.http.post(f"/cli/runs/{a.names['run']}/attempts", json=attempt)
    seen = str([a.read.get("/api/v1/evals/mine"), a.read.get("/api/v1/evals"), export(a.read, run="mine")])
    assert b.secret not in seen and b.names["label"] not in seen
    assert a.full.http.delete("/api/v1/evals/mine").json() == {"deleted_turns": 0}
    assert b.contents() == before


def test_only_their_own_projects_breakpoints_pause_the_servers_agents(start_server):
    server = start_server(env=TOKENS)
    for project, status in [(Project(server), "ok"), (OwnProject(server), "paused")]:
        for within in ({}, {"conversation": status}):
            project.full.http.put("/api/v1/breakpoints/lookupOrder", params=within).raise_for_status()
        assert server.send("Help me with order #123", status)["status"] == status


def test_the_token_sees_the_breakpoints_that_pause_its_agents_and_removes_any_projects(shared, a):
    path = f"/api/v1/breakpoints/{a.secret}"
    for project, is_shown in [(a, False), (OwnProject(shared), True)]:
        project.full.http.put(path).raise_for_status()
        assert (a.secret in shared.get("/api/v1/agents")["breakpoints"]) == is_shown
    shared.http.delete(path).raise_for_status()
    assert a.read.get("/api/v1/agents")["breakpoints"] == []


def test_a_project_sees_the_breakpoints_for_all_and_cannot_remove_them(start_server):
    server = start_server(env=TOKENS)
    a, b = Project(server), Project(server)
    server.http.put("/api/v1/breakpoints/refund").raise_for_status()
    b.full.http.put("/api/v1/breakpoints/pay?conversation=private").raise_for_status()
    a.full.http.put("/api/v1/breakpoints/ship").raise_for_status()
    a.full.http.delete("/api/v1/breakpoints/refund")
    for _ in range(2):
        mine, theirs = (it.read.get("/api/v1/breakpoints")["breakpoints"] for it in (a, b))
        assert (sorted(mine["everywhere"]), mine["by_conversation"]) == (["refund", "ship"], {})
        assert theirs == {"everywhere": ["refund"], "by_conversation": {"private": ["pay"]}}
        server.restart()


def test_a_projects_export_moves_into_the_project_of_the_key_that_imports_it(start_server, a):
    source = Project(start_server(env=TOKENS))
    source.send.post_spans(*source.spans(source.names["turn"]))
    file = export(source.read)
    refusal(a.send.http.post("/api/v1/import", content=file), 403)
    assert a.full.post("/api/v1/import", file)["turns"] == 1
    assert [pick(it, "id", "project") for it in a.read.turns()] == [(source.names["turn"], a.name)]


def test_an_export_of_a_whole_server_keeps_each_turn_and_run_in_its_project(start_server):
    source, target = (start_server(env=TOKENS) for _ in range(2))
    before = Project(source)
    before.send.post_spans(*before.spans("t1"))
    before.store_run("r1", "main", "t1")
    target.post("/api/v1/import", export(source))
    after = Project(target, before.name)
    assert turn_ids(after.read) == ["t1"] and column(after.read.get("/api/v1/evals")["runs"], "label") == ["main"]


def test_an_imported_run_lands_in_the_keys_project_and_replaces_no_others(a, b):
    b.fill()
    before = b.contents(), b.read.get(f"/api/v1/evals/{b.names['run']}")
    [line] = (it for it in export(b.read).decode().splitlines() if "run" in json.loads(it))
    line = line.replace('"passed"', '"failed"')
    a.full.http.post("/api/v1/import", content=line)
    a.full.post("/api/v1/import", line.replace(b.names["run"], a.names["run"]).encode())
    assert column(a.read.get("/api/v1/evals")["runs"], "id") == [a.names["run"]]
    assert (b.contents(), b.read.get(f"/api/v1/evals/{b.names['run']}")) == before


def test_an_export_does_not_replace_another_projects_unfinished_turn(a, b):
    b.fill()
    before = b.contents()
    a.send.post_spans(*a.spans(a.names["turn"]))
    a.full.http.post("/api/v1/import", content=export(a.read).decode().replace(a.names["turn"], b.names["paused"]))
    assert b.contents() == before and turn_ids(a.read) == [a.names["turn"]]


def test_an_export_that_calls_itself_a_fork_of_another_projects_turn_gets_no_link_to_it(a, b):
    b.send.post_spans(*b.spans(b.names["turn"]))
    a.send.post_spans(*a.spans(a.names["turn"]))
    record = json.loads(export(a.read).decode().replace(a.names["turn"], a.names["fork"]))
    for part in (record["turn"], *record["spans"]):
        part["forked_from"] = b.names["turn"]
    a.full.post("/api/v1/import", record)
    assert b.read.turn(b.names["turn"])["forks"] == []
    assert b.secret not in a.read.http.post("/ui/fork_origin", json={"turn_id": a.names["fork"]}).text
    assert b.full.http.delete(f"/api/v1/turns/{b.names['turn']}").json() == {"deleted_turns": 1}


@pytest.mark.parametrize(
    "part",
    [
        {"turn": {"id": "t1"}, "spans": [root()], "journal": {"start": {}}},
        {"shared": [["bot:helper", "greeting", "Hi"]]},
        {"pseudonym_keys": ["00" * 32]},
    ],
    ids=["journal", "state", "pseudonym keys"],
)
def test_the_rest_of_an_export_needs_a_key_for_all_projects(a, part):
    assert "all projects" in refusal(a.full.http.post("/api/v1/import", json={"agent_steps": 1, **part}), 403)


def test_an_export_has_no_state_for_another_projects_key(shared, a):
    own = OwnProject(shared)
    own.fill()
    assert own.secret.encode() in export(own.read, user=own.names["user"])
    assert export(a.full) == b""


def test_metrics_need_a_key_for_all_projects(shared, a):
    holders = (a.full, a.read, OwnProject(shared).full, new_key(shared, "send"), new_key(shared, "read"))
    assert [status_of(it, "/metrics") for it in holders] == [403, 403, 403, 403, 200]


def test_a_refused_request_is_an_arrival_of_its_keys_project_only(a, b):
    refusal(b.send.http.post("/api/v1/spans", content=b"{"), 400)
    assert [len(it.read.post("/ui/arrivals", {})) for it in (a, b)] == [0, 1]
