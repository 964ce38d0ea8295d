"""Server-sent events: order, resuming, resets, and readers that stall."""

import re
from contextlib import ExitStack

from support import Hold, say, wait_until
from support.operating import PAYING_AGENT, child, metrics, raw_request, read_until, root

SUBSCRIBE = "GET /api/v1/events?conversation={} HTTP/1.1\r\nHost: localhost\r\n\r\n"


def until_turn(stream, turn_id):
    return stream.until(lambda event: event.name == "turn" and event.data["id"] == turn_id)


def test_a_stream_is_uncompressed_unbuffered_and_only_of_its_conversation(server):
    stream = server.events({"Accept-Encoding": "gzip, br"}, conversation="c1")
    assert stream.headers["Content-Encoding"] is None
    assert stream.headers["X-Accel-Buffering"] == "no" and "no-transform" in stream.headers["Cache-Control"]
    server.post_spans(root("other", conversation_id="c2"), root("none"))
    server.post_spans(root(conversation_id="c1"))
    assert [(event.name, event.data["id"]) for event in until_turn(stream, "t1")] == [("span", "root"), ("turn", "t1")]


def test_resuming_from_any_event_gives_the_rest_once_and_in_order(start_server, database):
    server = start_server()
    stream = server.events()
    for number in range(4):
        server.post_spans(root(f"t{number}"), child("a", f"t{number}"))
    events = until_turn(stream, "t3")
    assert len({event.id for event in events}) == len(events) == 12
    resumed = [server.events({"Last-Event-ID": event.id}) for event in events]
    server.post_spans(root("after"))
    events += until_turn(stream, "after")
    for at, reader in enumerate(resumed):
        assert until_turn(reader, "after") == events[at + 1 :]
    assert server.events(last_event_id=events[0].id).next() == events[1]


def test_an_id_that_cannot_be_resumed_from_gives_a_reset_and_then_what_is_new(server):
    stream = server.events()
    server.post_spans(root())
    before_restart = until_turn(stream, "t1")[-1].id
    server.restart(kill=True)
    for number, last_id in enumerate([before_restart, "nonsense", "9" * 40]):
        stream = server.events({"Last-Event-ID": last_id})
        reset = stream.next()
        server.post_spans(root(f"new{number}"))
        assert reset.name == "reset" and len(until_turn(stream, f"new{number}")) == 2
        assert server.events({"Last-Event-ID": reset.id}).next() == stream.seen[1]


def test_heartbeats_keep_an_idle_stream_open_and_leave_the_resume_position(server):
    stream = server.events(conversation="c1")
    server.post_spans(root(conversation_id="c1"))
    last_id = until_turn(stream, "t1")[-1].id
    with raw_request(server, SUBSCRIBE.format("c1")) as reader:
        server.post_spans(root("other"))
        # Only the first frame has an id.
        assert re.findall(rb"^(id|data|event):", read_until(reader, b": heartbeat\n\n"), re.M) == [b"id"]
    server.post_spans(root("t2", conversation_id="c1"))
    assert until_turn(server.events({"Last-Event-ID": last_id}, conversation="c1"), "t2") == until_turn(stream, "t2")


def test_deltas_have_no_id_and_a_reader_that_joins_late_gets_the_text_so_far(start_server, model):
    def text_so_far(stream):
        text = ""
        for delta in (event.data for event in stream.seen if event.name == "delta"):
            assert delta["offset"] <= len(text)
            text = text[: delta["offset"]] + delta["text"]
        return text

    hold = Hold(after=3)
    model.script(say("Größe 🙂 passt, danke", hold=hold))
    server = start_server(PAYING_AGENT)
    first = server.events()
    server.send("Hi", wait=False)
    first.until(lambda _: "passt" in text_so_far(first))
    readers = [first, server.events(), server.events({"Last-Event-ID": first.seen[0].id})]
    for reader in readers[1:]:
        reader.until(lambda event: event.name == "delta")
        assert text_so_far(reader).startswith("Größe 🙂 passt")
    hold.release()
    for reader in readers:
        end = reader.until(lambda event: event.name == "turn" and event.data["status"] == "ok")[-1]
        assert end.data["final_text"] == "Größe 🙂 passt, danke"
        assert all((event.id is None) == (event.name == "delta") for event in reader.seen)


def test_one_stalled_reader_among_500_affects_no_one_and_gets_a_reset(server):
    with ExitStack() as stack:
        stalled = stack.enter_context(raw_request(server, SUBSCRIBE.format(""), receive_buffer=4096))
        readers = [stack.enter_context(raw_request(server, SUBSCRIBE.format("c1"))) for _ in range(499)]
        wait_until(lambda: metrics(server)["subscribers"] == 500, "everyone to subscribe")
        # Far more than the socket's buffers and the server's memory of events hold together.
        for number in range(24):
            server.post_spans(*(child(str(n), f"flood{number}", name="n" * 300) for n in range(1_200)))
            server.post_spans(root(f"t{number}", conversation_id="c1", name=f"step-{number}-end"))
        for reader in readers:
            received = read_until(reader, b"step-23-end")
            spans = re.findall(rb"event: span\ndata: .*?step-(\d+)-end", received)
            assert list(map(int, spans)) == list(range(24)) and b"event: reset" not in received
        read_until(stalled, b"event: reset")
    wait_until(lambda: metrics(server)["subscribers"] == 0, "everyone to be noticed gone")
