"""Filtered event streams and debug levels."""

import pytest

from support import call, say
from support.agents import ends_turn, refusal

LONG = "x" * 400 + "-end"


def watch(server, **filters):
    stream = server.events(conversation="c1", **filters)
    server.send("Go")
    return stream.until(ends_turn)


def text(events):
    return "".join(event.data["text"] for event in events if event.name == "delta")


def spans(events, key):
    return {event.data[key] for event in events if event.name == "span"}


def test_content_only_is_the_answers_text_and_the_turns_end(serve, model):
    model.script(call("lookup", id="1"), say("It has shipped.", reasoning="Hmm."))
    *deltas, end = watch(serve(), content_only=True)
    assert {event.name for event in deltas} == {"delta"}
    assert text(deltas) == end.data["final_text"] == "It has shipped."


def test_kinds_filters_spans_and_their_text(serve, model):
    model.script(call("lookup", id="1"), say("It has shipped.", reasoning="Hmm."))
    events = watch(serve(), kinds="tool,reasoning")
    assert (spans(events, "kind"), text(events)) == ({"tool", "reasoning"}, "Hmm.")


def test_an_unknown_kind_is_refused(server):
    assert "`tool`" in refusal(server.http.get("/api/v1/events?kinds=tools"), 400)


@pytest.mark.parametrize(
    ("filters", "has_steps", "has_text"),
    [
        ({}, True, True),
        ({"members": False}, False, False),
        ({"content_only": True}, False, False),
        ({"content_only": True, "members": True}, False, True),
    ],
    ids=str,
)
def test_members_events_can_be_left_out(serve_team, team, filters, has_steps, has_text):
    team.first["finder"] = [call("lookup", id="1")]
    events = watch(serve_team(), **filters)
    assert ("lookup" in spans(events, "name"), "From the finder." in text(events)) == (has_steps, has_text)
    assert text(events).endswith("From the response_generator.")


@pytest.mark.parametrize(
    ("options", "fields", "level"),
    [
        ({}, {}, 0),
        ({"args": ["--debug"]}, {}, 1),
        ({"env": {"AGENT_STEPS_DEBUG": "2"}}, {}, 2),
        ({}, {"debug": 2}, 2),
        ({"args": ["--debug", "2"]}, {"debug": 0}, 0),
    ],
    ids=["off", "flag", "variable", "message", "message turns it off"],
)
def test_debug_levels_log_calls_in_short_or_in_full(serve, model, tools, options, fields, level):
    tools.answers["lookup"] = LONG
    model.script(call("lookup", id="1"), "The reply.")
    server = serve(**options)
    server.send("The question", **fields)
    for words in ["The question", "The reply.", "100 input and 20 output tokens", "first token", '"lookup" returned']:
        assert (words in server.log) == (level > 0), words
    assert (LONG in server.log) == ("tools offered" in server.log) == (level == 2)


def test_the_debug_log_masks_credentials(serve, model):
    model.script(call("lookup", id="1", api_key="open-sesame"), "Done.")
    server = serve(args=["--debug", "2"])
    server.send("Go")
    assert "api_key" in server.log
    assert "open-sesame" not in server.log
