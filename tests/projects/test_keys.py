"""Making, giving and revoking keys, and how they are named in the audit trail."""

import json
import re

import httpx
import pytest

from support import wait_until
from support.agents import cancel, column, refusal
from support.operating import otlp_request, root, stored_text, turn_ids
from support.traces import pick

from .probes import GRPC, call_grpc
from .tenants import (
    INGEST_TOKEN,
    OWN_PROJECT,
    TOKEN,
    TOKENS,
    TRANSPORT,
    OwnProject,
    holding,
    key_of,
    new_id,
    new_key,
    status_of,
)


def browser(server, key):
    """A client that has tried the sign-in form."""
    client = httpx.Client(base_url=server.url, transport=TRANSPORT, trust_env=False)
    client.post("/signin", data={"token": key})
    return client


def ways_in(holder):
    """The status of a request that sends something, by each way of giving a key."""
    key, anonymous = key_of(holder), holder.anonymous
    trace = otlp_request(new_id(), {})
    chat = {"model": "gpt-4o-mini", "messages": [{"role": "user", "content": "Hi"}]}
    proxied = anonymous.post("/proxy/openai/chat/completions", json=chat, headers={"X-Agent-Steps-Key": key})
    return {
        "bearer": holder.http.post("/v1/traces", json=trace).status_code,
        "basic": anonymous.post("/api/public/otel/v1/traces", json=trace, auth=("public", key)).status_code,
        "grpc": call_grpc(holder, f"{GRPC}trace.v1.TraceService/Export", trace)[0],
        "proxy": proxied.status_code,
    }


@pytest.mark.parametrize("way", ["store", "url", "port"])
def test_the_command_line_creates_lists_and_revokes_keys_while_a_server_runs(database, start_server, cli, way):
    server = start_server(env=TOKENS)
    store = ["--database-url", database] if database else ["--data-dir", server.data_dir]
    place = {"store": store, "url": ["--url", server.url], "port": ["--port", str(server.port)]}[way]

    def keys(*args, exits=0):
        result = cli("keys", *args, *place, env={} if way == "store" else {"AGENT_STEPS_TOKEN": TOKEN})
        assert result.returncode == exits, result.stderr
        return result.stderr if exits else result.stdout

    printed = keys("create", "shop-ci", "--role", "read", "--project", "shop")
    assert re.fullmatch(r"ask_[\w-]{32,}\n", printed)
    holder = holding(server, printed.strip())
    assert status_of(holder) == 200
    assert "shop-ci" in keys("create", "shop-ci", "--role", "full", exits=1)
    keys("create", "collector", "--role", "send")

    keys("revoke", "shop-ci")
    assert status_of(holder) == 401
    assert "nobody" in keys("revoke", "nobody", exits=1)
    lines = {line.split()[0]: line for line in keys("list").splitlines()}
    assert re.match(r"shop-ci +read +shop .*\d{4}.*revoked", lines["shop-ci"])
    assert re.match(r"collector +send +all projects ", lines["collector"]) and "revoked" not in lines["collector"]
    assert json.loads(keys("list", "--json")) == server.get("/api/v1/keys")


def test_a_key_made_before_the_first_start_closes_a_server_that_has_no_token(start_server, cli, tmp_path):
    made = cli("keys", "create", "ann", "--role", "full", "--data-dir", tmp_path / "server-1/data")
    server = start_server()
    assert [status_of(server), status_of(holding(server, made.stdout.strip()))] == [401, 200]


def test_an_open_server_closes_with_its_first_key_and_stays_closed_when_that_is_revoked(database, server):
    with server.events() as anonymous:
        ann = new_key(server, "full", name="ann")
        anonymous.until_closed()
    assert [status_of(server), status_of(ann), status_of(server, "/healthz")] == [401, 200, 200]
    assert server.http.post("/proxy/openai/chat/completions", json={}).status_code == 401
    assert ann.http.delete("/api/v1/keys/ann").status_code == 204
    assert [status_of(server), status_of(ann), status_of(server.restart())] == [401, 401, 401]


def test_a_key_is_shown_once_and_stored_as_a_hash(database, start_server):
    server = start_server(env=TOKENS)
    holder = new_key(server, "full", "shop", "shop-admin")
    key = key_of(holder)
    holder.post_spans(root(input=f"My key is {key}"))
    [listed] = server.get("/api/v1/keys")["keys"]
    assert listed.pop("created_at")
    assert listed == {"name": "shop-admin", "role": "full", "project": "shop", "revoked_at": None}
    session = browser(server, key).cookies
    assert session and key.removeprefix("ask_").lower() not in (stored_text(server) + server.log + str(session)).lower()
    assert turn_ids(holder) == ["t1"] and server.restart(kill=True) and turn_ids(holder) == ["t1"]


def test_a_name_is_free_again_once_its_key_is_revoked(shared):
    name = f"key-{new_id()}"
    first = new_key(shared, "read", name=name)
    session = browser(shared, key_of(first))
    assert name in refusal(shared.http.post("/api/v1/keys", json={"name": name, "role": "send"}), 409)
    assert [shared.http.delete(f"/api/v1/keys/{name}").status_code for _ in range(2)] == [204, 404]
    second = new_key(shared, "read", name=name)
    assert [status_of(first), session.get("/api/v1/turns").status_code, status_of(second)] == [401, 401, 200]
    listed = [it for it in shared.get("/api/v1/keys")["keys"] if it["name"] == name]
    assert sorted(it["revoked_at"] is None for it in listed) == [False, True]


@pytest.mark.parametrize(
    "fields",
    [{"name": ""}, {"name": "x" * 1000}, {"name": "a\nb"}, {"role": "admin"}, {"project": ""}, {"projects": "shop"}],
    ids=lambda it: repr(it)[:24],
)
def test_a_key_that_is_asked_for_wrongly_is_not_made(shared, fields):
    """An empty or misspelt project must not give a key for all of them."""
    refusal(shared.http.post("/api/v1/keys", json={"name": new_id(), "role": "read", **fields}), 400)


def test_only_a_full_key_for_all_projects_manages_keys(shared, a):
    def manage(holder):
        doomed, asked = new_id(), {"name": new_id(), "role": "read", "project": a.name}
        new_key(shared, "read", a.name, doomed)
        requests = [
            ("GET", "/api/v1/keys", None),
            ("POST", "/api/v1/keys", asked),
            ("DELETE", f"/api/v1/keys/{doomed}", None),
        ]
        return {holder.http.request(method, path, json=body).status_code for method, path, body in requests}

    for_all = (new_key(shared, "read"), new_key(shared, "send"), holding(shared, INGEST_TOKEN))
    for holder in (a.full, a.read, a.send, OwnProject(shared).full, *for_all):
        assert manage(holder) == {403}
    assert manage(new_key(shared, "full")) == manage(shared) == {200, 204}


def test_a_key_is_given_in_every_way_that_a_token_is(shared, a):
    name = new_id()
    sender = new_key(shared, "send", a.name, name)
    assert set(ways_in(sender).values()) == {200}
    wait_until(lambda: column(a.read.turns(), "key_name") == [name] * 2, "the trace and the proxy's call")
    assert set(ways_in(a.read).values()) == {403}
    assert set(ways_in(holding(shared, key_of(sender)[:-1])).values()) == {401}
    shared.http.delete(f"/api/v1/keys/{name}")
    assert set(ways_in(sender).values()) == {401}


def test_the_two_tokens_work_beside_keys(shared, a):
    a.send.post_spans(root(a.names["turn"]))
    ingest = holding(shared, INGEST_TOKEN)
    assert {*ways_in(shared).values(), *ways_in(ingest).values()} == {200}
    assert status_of(ingest) == 403 and turn_ids(shared, project=a.name) == [a.names["turn"]]


def test_a_read_key_for_all_projects_reads_them_all_and_changes_none(shared, a, b):
    a.share_ids_with(b)
    for project in (a, b):
        project.send.post_spans(*project.spans(project.names["turn"]))
    reader = new_key(shared, "read")
    assert set(column(reader.turns(user=a.names["user"]), "project")) == {a.name, b.name}
    assert "read" in refusal(reader.http.delete(f"/api/v1/users/{a.names['user']}"), 403)


def test_a_browser_has_the_rights_of_the_key_that_it_signed_in_with(shared, a, b):
    for project in (a, b):
        project.send.post_spans(root(project.names["turn"]))
    assert not browser(shared, key_of(a.send)).cookies
    for holder, deletion in [(a.read, 403), (a.full, 200)]:
        session = browser(shared, key_of(holder))
        assert column(session.get("/api/v1/turns").json()["turns"], "id") == [a.names["turn"]]
        assert session.delete(f"/api/v1/turns/{a.names['turn']}").status_code == deletion


@pytest.mark.parametrize("way", ["api", "store"])
def test_revoking_acts_at_once_on_every_replica_and_ends_streams_and_sessions(database, start_server, cli, way):
    replicas = [start_server(env=TOKENS) for _ in range(2 if database else 1)]
    key = key_of(new_key(replicas[0], "read", "shop", "ann"))
    holders = [holding(it, key) for it in replicas]
    sessions = [browser(it, key) for it in replicas]
    streams = [it.events() for it in holders]
    kept = new_key(replicas[-1], "read", "shop").events()

    def statuses():
        return {*map(status_of, holders), *(it.get("/api/v1/turns").status_code for it in sessions)}

    assert statuses() == {200}
    if way == "api":
        replicas[0].http.delete("/api/v1/keys/ann").raise_for_status()
    else:
        store = ["--database-url", database] if database else ["--data-dir", replicas[0].data_dir]
        assert cli("keys", "revoke", "ann", *store).returncode == 0
    assert statuses() == {401}
    for stream in streams:
        stream.until_closed(timeout=5)
    replicas[0].post_spans(root(project="shop"))
    kept.until(lambda event: event.name == "turn")


def audited_keys(server, turn_id):
    events = server.get(f"/api/v1/turns/{turn_id}/audit")["events"]
    return [(it["event"], it["data"]["key"]) for it in events if "key" in it["data"]]


def test_the_audit_trail_names_who_started_decided_and_stopped_a_turn(shared):
    names = [f"{it}-{new_id()}" for it in ("ann", "bob")]
    ann, bob = (new_key(shared, "full", OWN_PROJECT, it) for it in names)
    own = OwnProject(shared)
    own.full = ann
    own.fill()
    assert own.approve(bob)["key_name"] == names[0]
    assert audited_keys(shared, own.names["paused"]) == [("started", names[0]), ("decided", names[1])]
    stopped = cancel(bob, ann.send("Pay Ann", new_id()))
    assert audited_keys(shared, stopped["id"]) == [("started", names[0]), ("stopped", names[1])]


def test_an_outside_turn_names_the_key_that_sent_it_whatever_its_spans_say(shared, a):
    name, id = new_id(), a.names["turn"]
    new_key(shared, "send", a.name, name).post_spans(root(id, key_name="boss", key="boss"))
    a.full.post_spans(root(id, output="More"))
    assert pick(a.read.turn(id), "key_name", "final_text") == (name, "More")
    assert audited_keys(shared, id) == [("started", name)]


def test_a_projects_import_cannot_put_another_keys_name_in_the_audit_trail(shared, a):
    boss, importer = new_id(), new_id()
    a.full = new_key(shared, "full", a.name, boss)
    a.fill()
    file = a.full.http.get("/api/v1/export", params={"turn": a.names["paused"]}).text
    copy = new_id()
    new_key(shared, "full", a.name, importer).post("/api/v1/import", file.replace(a.names["paused"], copy).encode())
    assert ("decided", boss) in audited_keys(shared, a.names["paused"])
    assert {name for _, name in audited_keys(shared, copy)} == {importer}


def test_the_log_names_the_key_of_each_other_change(shared, a):
    name = new_id()
    holder = new_key(shared, "full", a.name, name)
    holder.post_spans(root(a.names["turn"]))
    holder.turns()
    holder.post("/ui/labels", {})
    holder.http.put("/api/v1/breakpoints/pay")
    holder.http.delete(f"/api/v1/turns/{a.names['turn']}")

    def lines():
        return [it for it in shared.log.splitlines() if "changed by a key" in it and name in it]

    wait_until(lambda: any("DELETE" in it for it in lines()), "the deletion to be logged")
    put, delete = lines()
    assert "PUT" in put and "/api/v1/breakpoints/pay" in put and f"/api/v1/turns/{a.names['turn']}" in delete
