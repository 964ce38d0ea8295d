"""What goes on over time stays within its project too: streams, long polls, progress and the proxy."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import openai
import pytest

from finding.turns import HAY, SLOW_PHRASES, plant, tool, turn
from support import wait_until
from support.agents import column, steps
from support.operating import child, raw_request, root, turn_ids

from .tenants import TOKENS, OwnProject, Project, key_of, new_id, new_key

STREAMS = [{}, {"conversation": "conversation"}, {"spans_of": "paused"}, {"content_only": True}, {"kinds": "message"}]
TOOLS = [{"type": "function", "function": {"name": "pay", "parameters": {"type": "object"}}}]


def write_draft(holder, turn_id, text):
    draft = {"turn_id": turn_id, "span_id": "answer", "kind": "message", "offset": 0, "text": text}
    holder.post("/api/v1/spans", {"spans": [], "drafts": [draft]})


def begin_answer(project):
    id, conversation = project.names["paused"], project.names["conversation"]
    running = {"status": "running", "conversation_id": conversation}
    project.full.post_spans(root(id, **running), child("answer", id, kind="message", **running))


def mark_end(project):
    """Sends a turn that every stream of the project gets, and returns what recognises its event."""
    id = new_id()
    project.full.post_spans(root(id, conversation_id=project.names["conversation"]))
    return lambda event: event.name == "turn" and event.data["id"] == id


def others_events(events):
    return [it for it in events[:-1] if it.name == "reset" or events[-1].data["id"] not in it.text]


def check_streams(a, b, watch):
    """`watch` gives the server on which a key's streams are read."""
    a.share_ids_with(b)
    asked = [{name: b.names.get(value, value) for name, value in it.items()} for it in STREAMS]
    strangers, owners = ([watch(it.read).events(**params) for params in asked] for it in (a, b))
    begin_answer(b)
    write_draft(b.full, b.names["paused"], b.secret)
    for stream in owners:
        stream.until(lambda event: event.name == "delta" and b.secret in event.text)
    b.fill()
    b.full.http.delete(f"/api/v1/turns/{b.names['turn']}").raise_for_status()
    for stream in owners:
        stream.until(lambda event: event.name == "reset")
    is_end = mark_end(a)
    for params, stream in zip(asked, strangers, strict=True):
        assert others_events(stream.until(is_end)) == [], params
    for stream in strangers + owners:
        stream.close()


def test_a_stream_has_no_event_of_another_project(a, b):
    check_streams(a, b, lambda holder: holder)


def test_nor_has_a_stream_on_another_replica(start_server, postgres_url):
    first, second = (start_server(env=TOKENS, database=postgres_url) for _ in range(2))
    with closing(Project(first)) as a, closing(Project(first)) as b:
        check_streams(a, b, lambda holder: new_key(second, "read", a.name if holder is a.read else b.name))


def test_a_stream_has_nothing_of_the_servers_own_agents(shared, a):
    own = OwnProject(shared)
    a.share_ids_with(own)
    with a.read.events() as strangers, own.read.events() as owners:
        own.fill()
        own.approve(own.full)
        assert {"turn", "span", "delta"} <= {it.name for it in owners.until(mark_end(own))}
        assert others_events(strangers.until(mark_end(a))) == []


def test_a_stream_that_resumes_or_joins_late_catches_up_on_its_own_project_only(a, b):
    a.share_ids_with(b)
    with b.read.events() as first:
        first.until(mark_end(b))
    begin_answer(b)
    write_draft(b.full, b.names["paused"], b.secret)
    for params in ({"last_event_id": first.last_id}, {"conversation": b.names["conversation"]}):
        with a.read.events(**params) as strangers:
            assert b.names["paused"] not in str(strangers.until(mark_end(a)))
    with b.read.events(last_event_id=first.last_id) as owners:
        assert b.names["paused"] in str(owners.until(mark_end(b)))


def test_a_draft_for_another_projects_turn_goes_nowhere(shared, a, b):
    begin_answer(b)
    with shared.events(spans_of=b.names["paused"]) as everything:
        write_draft(a.send, b.names["paused"], a.secret)
        write_draft(b.send, b.names["paused"], b.secret)
        assert a.secret not in str(everything.until(lambda event: event.name == "delta" and b.secret in event.text))


def test_a_heartbeat_keeps_only_its_own_projects_turn_alive(a, b):
    # A's is the older, so it would go stale first.
    for project in (a, b):
        begin_answer(project)

    def beat_and_look():
        a.send.post("/api/v1/spans", {"spans": [], "heartbeats": [it.names["paused"] for it in (a, b)]})
        return b.full.turn(b.names["paused"]).get("stale")

    wait_until(beat_and_look, "B's turn to go stale")
    assert a.full.turn(a.names["paused"])["status"] == "running"


def test_a_wait_for_breakpoints_is_not_ended_by_another_project(a, b):
    def wait(project):
        version = project.read.get("/api/v1/breakpoints")["version"]
        return pool.submit(project.read.get, "/api/v1/breakpoints", version=version)

    with ThreadPoolExecutor() as pool:
        waits = [wait(a), wait(b)]
        for project, answer in [(b, waits[1]), (a, waits[0])]:
            project.full.http.put(f"/api/v1/breakpoints/{project.secret}").raise_for_status()
            assert answer.result()["breakpoints"]["everywhere"] == [project.secret]


def seen_between(owners_look, strangers_look):
    """What the stranger saw at a moment when the owner saw progress both just before and just after."""
    return wait_until(lambda: owners_look() and (seen := [strangers_look()]) and owners_look() and seen, "progress")[0]


def test_an_import_is_followed_only_within_its_project(server):
    """It has a server of its own, since its spans would slow the other tests down."""
    admin = new_key(server, "full")
    a, b = Project(admin), Project(admin)
    spans = [child(f"s{at}", f"t{at // 10}") for at in range(20_000)]
    looks = [lambda it=it.read: it.get("/api/v1/import", job="nightly")["total"] for it in (b, a)]
    with ThreadPoolExecutor() as pool:
        pool.submit(b.full.post, "/api/v1/import", {"spans": spans}, job="nightly")
        try:
            assert seen_between(*looks) == 0
        finally:
            server.kill()


def test_a_scan_is_followed_only_within_its_project(server):
    admin = new_key(server, "full")
    a, b = Project(admin), Project(admin)
    plant(b.full, *(turn(f"hay{n}", tool("read", HAY)) for n in range(100)))
    looks = [lambda it=it.read: it.post("/ui/scan_progress", {"job": "slow"}) for it in (b, a)]
    headers = f"Host: localhost\r\nAuthorization: Bearer {key_of(b.read)}"
    with raw_request(server, f"GET /api/v1/turns?job=slow&{SLOW_PHRASES} HTTP/1.1\r\n{headers}\r\n\r\n"):
        assert seen_between(*looks) is None


def chat(holder, *said, **headers):
    """One call through /proxy, in which a text is a user's message. Returns the reply."""
    headers = {"X-Agent-Steps-Key": key_of(holder), **headers}
    messages = [it if isinstance(it, dict) else {"role": "user", "content": it} for it in said]
    url = f"{holder.url}/proxy/openai"
    with openai.OpenAI(api_key="the-programs-own", base_url=url, default_headers=headers, max_retries=0) as client:
        completion = client.chat.completions.create(model="gpt-4o-mini", messages=messages, tools=TOOLS)
    return completion.choices[0].message.model_dump(exclude_none=True)


def ended_turns(project, count):
    def ended():
        turns = project.read.turns()
        return len(turns) == count and set(column(turns, "status")) == {"ok"} and turns[::-1]

    return wait_until(ended, f"{count} ended turns")


def test_the_proxy_threads_calls_within_one_project(a, b):
    history = [b.secret, chat(b.send, b.secret)]
    chat(a.send, *history, "And then?", **{"X-Agent-Steps-Project": b.name})
    [stranger] = ended_turns(a, 1)
    chat(b.send, *history, "And then?")
    first, second = ended_turns(b, 2)
    assert first["conversation_id"] == second["conversation_id"] != stranger["conversation_id"]
    assert stranger["project"] == a.name


def test_a_tools_result_through_the_proxy_joins_no_other_projects_turn(a, b):
    reply = chat(b.send, "Pay Ann")

    def give_result(project):
        result = {"role": "tool", "tool_call_id": reply["tool_calls"][0]["id"], "content": project.secret}
        chat(project.send, "Pay Ann", reply, result)
        return ended_turns(project, 1)[0]

    for project in (a, b):
        assert project.secret in give_result(project)["final_text"]
    [own] = b.read.turns()
    assert len(steps(b.read.turn(own["id"]), "llm")) == 2
    assert a.secret not in b.read.http.get("/api/v1/export").text


def test_a_trace_id_given_to_the_proxy_writes_to_no_other_projects_turn(a, b):
    b.full.post_spans(root(b.names["turn"]))
    for project in (a, b):
        chat(project.send, project.secret, traceparent=f"00-{b.names['turn']}-00000000000000a1-01")
    wait_until(lambda: steps(b.read.turn(b.names["turn"]), "llm"), "B's own call to join its turn")
    # The proxy stores in order, so by now it has dealt with A's first call.
    chat(a.send, "Hello")
    wait_until(lambda: "Hello" in column(a.read.turns(), "user_message"), "A's second call")
    assert a.secret not in b.read.http.get("/api/v1/export").text and turn_ids(b.read) == [b.names["turn"]]


def test_a_breakpoint_pauses_only_its_own_projects_calls(a, b):
    b.full.http.put("/api/v1/breakpoints/pay").raise_for_status()
    assert chat(a.send, "Pay Ann")["tool_calls"]
    with ThreadPoolExecutor() as pool:
        held = pool.submit(chat, b.send, "Pay Ann")
        [paused] = wait_until(lambda: b.read.turns(status="paused"), "B's call to pause")
        [call] = steps(b.read.turn(paused["id"]), "tool")
        decision = f"/api/v1/turns/{paused['id']}/spans/{call['id']}/decision"
        statuses = [it.full.http.post(decision, json={"decision": "approve"}).status_code for it in (a, b)]
        assert statuses == [404, 200] and held.result()["tool_calls"]


def test_the_proxy_refuses_a_read_key_and_keeps_every_key_from_the_provider(echo, a):
    with pytest.raises(openai.PermissionDeniedError):
        chat(a.read, a.secret)
    chat(a.full, a.secret)
    [request] = (it for it in echo.requests if a.secret in str(it.body))
    assert key_of(a.full) not in str(request.headers)
