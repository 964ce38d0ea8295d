"""What is deleted or replaced leaves no word behind."""

import json
import random
from datetime import datetime, timedelta, timezone

import pytest

from support import call, wait_until
from support.agents import fork, refusal, steps
from support.operating import connect, root, stored_text, turn_ids, wait_until_found

from .leaks import holding, in_answers, in_store

WORD = "quokkaberryjam"


def delete(server, path, **params):
    response = server.http.delete(f"/api/v1/{path}", params=params)
    assert response.status_code == 200, response.text
    return response.json()["deleted_turns"]


def post_varied_text(server, turns):
    """Turns of 2,000 words that are all different, which is the most that an index can be asked to hold."""
    noise = random.Random(1)
    server.post_spans(*(root(f"t{it}", input=noise.randbytes(8000).hex(" ", 4)) for it in range(turns)))
    wait_until_indexed(server)


def wait_until_indexed(server):
    with connect(server) as db:
        wait_until(lambda: not db.execute("SELECT 1 FROM unindexed").fetchall(), "the index to catch up", 60)


def resumed(server, last_id):
    """The text of what a stream sends from that event on."""
    stream = server.events({"Last-Event-ID": last_id})
    server.post_spans(root("last"))
    return "".join(event.text for event in stream.until(lambda it: it.name == "turn" and it.data["id"] == "last"))


def first_event_id(server):
    stream = server.events()
    server.post_spans(root("first"))
    return stream.until(lambda event: event.name == "turn")[-1].id


def user_state(server, model, conversation, user):
    model.script("Seen.")
    server.send("Look", conversation, user_id=user)
    return json.loads(model.requests[-1].messages[0]["content"].rpartition("changes: ")[2])["user"]


def test_a_deleted_conversation_leaves_no_word_in_the_store_or_in_what_is_written_later(serve, model, database):
    model.script(call("set_state", scope="user", key="likes", value=WORD), f"Noted {WORD}.", f"Forked {WORD}.")
    server = serve("state = true")
    turn = server.send(f"I like {WORD}", user_id="u1")
    fork(server, steps(turn, "llm")[1])
    wait_until_indexed(server)
    assert holding(WORD, in_store(server)) == (["tables"] if database else ["tables", "files", "backup"])

    server.http.delete("/api/v1/conversations/c1").raise_for_status()
    assert holding(WORD, in_store(server)) == []

    assert user_state(server, model, "c1", "u1") == {}
    assert WORD not in str(model.requests[-1].body)
    assert holding(WORD, in_store(server) | in_answers(server) | {"log": server.log}) == []


def test_a_word_in_a_large_index_goes_with_its_conversation(server):
    server.post_spans(root(conversation_id="c1", input=WORD))
    wait_until_indexed(server)
    post_varied_text(server, 220)  # More than one step of merging covers.
    server.http.delete("/api/v1/conversations/c1").raise_for_status()
    assert holding(WORD, in_store(server)) == []


@pytest.mark.parametrize("keep_forks", [False, True])
def test_forks_go_with_their_original_unless_they_are_kept(serve, model, keep_forks):
    model.respond(lambda _: "Fine.")
    server = serve()
    child = fork(server, steps(server.send("Go"), "llm")[0])
    grandchild = fork(server, steps(child, "llm")[0])
    deleted = delete(server, "conversations/c1", **({"keep_forks": True} if keep_forks else {}))
    assert (deleted, turn_ids(server)) == ((1, [grandchild["id"], child["id"]]) if keep_forks else (3, []))


def test_a_turn_with_no_conversation_can_be_deleted_and_no_stream_sends_it_again(start_server, database):
    server = start_server()
    last_id = first_event_id(server)
    server.post_spans(root("loose", input=WORD))
    assert delete(server, "turns/loose") == 1
    assert holding(WORD, in_store(server) | {"stream": resumed(server, last_id)}) == []
    assert set(turn_ids(server)) == {"first", "last"}


def test_a_turn_that_later_turns_repeat_goes_only_with_them(serve, model):
    model.respond(lambda _: "Fine.")
    server = serve()
    earlier, repeated, _ = (server.send(text) for text in ("Hello", WORD, "Go on"))
    assert "later" in refusal(server.http.delete(f"/api/v1/turns/{repeated['id']}"), 409)
    assert delete(server, f"turns/{repeated['id']}", later=True) == 2
    assert turn_ids(server) == [earlier["id"]]

    server.send("And now?")
    assert [message["content"] for message in model.requests[-1].messages[1:]] == ["Hello", "Fine.", "And now?"]
    assert holding(WORD, in_store(server) | in_answers(server)) == []


def test_deleting_a_user_takes_their_turns_and_state_and_nobody_elses(serve, model):
    server = serve("state = true")
    for user, value in [("u1", WORD), ("u2", "tea")]:
        model.script(call("set_state", scope="user", key="likes", value=value), "Noted.")
        server.send("Remember", f"of-{user}", user_id=user)
    server.post_spans(root("outside", user_id="u1", input=WORD))

    assert delete(server, "users/u1") == 2
    assert [user_state(server, model, f"new-{user}", user) for user in ("u1", "u2")] == [{}, {"likes": "tea"}]
    assert holding(WORD, in_store(server)) == []


def test_retention_purges_the_store_and_what_a_stream_can_resume_from(start_server, database):
    server = start_server(args=["--keep-days", "7"])
    last_id = first_event_id(server)
    stream = server.events()
    server.post_spans(root("old", input=WORD, started_at=(datetime.now(timezone.utc) - timedelta(days=8)).isoformat()))
    # After a slow round, retention rests for up to a minute.
    stream.until(lambda event: event.name == "reset", timeout=90)
    assert holding(WORD, in_store(server) | {"stream": resumed(server, last_id)}) == []


def test_deleting_on_postgres_purges_the_events_for_other_replicas(start_server, postgres_url):
    server = start_server(database=postgres_url)
    server.post_spans(root(conversation_id="c1", input=WORD))
    assert delete(server, "conversations/c1") == 1
    assert holding(WORD, {"tables": stored_text(server)}) == []


def test_the_size_limit_on_postgres_counts_the_indexes(start_server, postgres_url):
    server = start_server(database=postgres_url)
    post_varied_text(server, 70)
    server.args = ["--keep-megabytes", "2"]
    server.restart()
    wait_until(lambda: "retention deleted" in server.log, "retention to finish a round")

    tables = "SELECT SUM(pg_total_relation_size(relid)) FROM pg_stat_user_tables WHERE relname <> 'changes'"
    with connect(server) as db:
        db.execute("VACUUM FULL")
        [(size,)] = db.execute(tables).fetchall()
    # Empty tables and part-filled pages take about half a megabyte.
    assert size < 3_000_000 and turn_ids(server)


def test_replaced_text_is_no_longer_found(start_server, database):
    server = start_server()
    server.post_spans(root(input="Hello", output="oldwording", status="running"))
    wait_until_found(server, "oldwording")
    server.post_spans(root(output="newwording"))
    wait_until_found(server, "newwording")
    assert (turn_ids(server, q="oldwording"), turn_ids(server, q="hello")) == ([], ["t1"])
