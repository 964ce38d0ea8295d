import asyncio
import re
import time

import pytest
from agno.run.agent import RunCompletedEvent, RunContentEvent, RunOutput, RunStartedEvent

from agent_steps import _event_log, _watch, watch
from recorder import wait_until


def event(name, run_id="r1", **fields):
    return {"event": name, "run_id": run_id, **fields}


def final_log(recorder, last="RunCompleted"):
    return wait_until(lambda: next((log for log in recorder.logs() if log[-1]["event_type"] == last), None))


def test_yields_agno_events_unchanged_and_posts_the_whole_log(recorder):
    deltas = [RunContentEvent(run_id="r1", content=word) for word in ("It", " shipped", ".")]
    events = [RunStartedEvent(run_id="r1"), *deltas, RunCompletedEvent(run_id="r1"), RunOutput(run_id="r1")]
    seen = list(watch(events, message="Where is it?", project="my shop"))
    assert all(a is b for a, b in zip(seen, events, strict=True))
    started, content, completed = final_log(recorder)
    assert started["input"] == "Where is it?"
    assert started["data"] == events[0].to_dict()
    assert re.fullmatch(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d\.\d{6}Z", started["timestamp"])
    assert content["data"]["content"] == "It shipped."
    assert "input" not in completed
    assert recorder.requests[0].path == "/api/v1/import?live=true&project=my+shop"


def test_async_streams(recorder):
    events = [event("RunStarted"), event("RunCompleted")]

    async def stream():
        for item in events:
            yield item

    async def read():
        return [item async for item in watch(stream())]

    assert asyncio.run(read()) == events
    assert [record["data"] for record in final_log(recorder)] == events


def test_merges_only_deltas_of_one_run_and_one_kind(recorder):
    events = [
        event("RunContent", reasoning_content="Hm"),
        event("RunContent", reasoning_content="m"),
        event("RunContent", content="A"),
        event("RunContent", "member", parent_run_id="r1", content="x"),
        event("RunContent", content="B"),
        event("RunContent", content="C", citations=["kept"]),
        event("ToolCallStarted"),
        event("RunContent", content="D"),
        event("RunContent", content={"structured": True}),
        event("RunCompleted"),
    ]
    list(watch(events))
    texts = [record["data"].get("content") or record["data"].get("reasoning_content") for record in final_log(recorder)]
    assert texts == ["Hmm", "AB", "x", "C", None, "D", {"structured": True}, None]


def test_posts_and_beats_for_the_top_run_during_a_slow_step(recorder):
    def stream():
        yield event("TeamRunStarted", "team")
        yield event("ToolCallStarted", "member", parent_run_id="team")
        final_log(recorder, "ToolCallStarted")
        wait_until(recorder.heartbeats)

    list(watch(stream()))
    assert recorder.heartbeats()[0] == ["team"]


def test_a_continued_run_extends_its_log(recorder):
    list(watch([event("RunStarted"), event("RunPaused")], message="Refund"))
    final_log(recorder, "RunPaused")
    list(watch([event("RunContinued"), event("RunCompleted")]))
    log = final_log(recorder)
    assert [record["event_type"] for record in log] == ["RunStarted", "RunPaused", "RunContinued", "RunCompleted"]
    assert log[0]["input"] == "Refund"


def test_heals_after_an_outage_with_one_warning(recorder, caplog):
    recorder.stop()
    for run_id in "abc":
        list(watch([event("RunStarted", run_id), event("RunCompleted", run_id)]))
    wait_until(lambda: caplog.records)
    recorder.statuses = [503]
    recorder.start()
    wait_until(lambda: len(recorder.logs()) == 3)
    assert len(caplog.records) == 1


def test_a_long_log_is_posted_less_often_but_still_beats_and_ends(recorder, monkeypatch):
    monkeypatch.setattr(_watch, "BYTES_PER_SECOND", 1)

    def stream():
        yield event("RunStarted")
        wait_until(recorder.logs)
        yield event("ToolCallStarted")
        wait_until(recorder.heartbeats)
        assert len(recorder.logs()) == 1
        yield event("RunCompleted")

    list(watch(stream()))
    assert len(final_log(recorder)) == 3


def test_a_full_log_still_gets_its_ending(recorder, monkeypatch):
    monkeypatch.setattr(_event_log, "MAX_BYTES", 1000)
    list(watch([*[event("ToolCallStarted")] * 100, event("RunCompleted")]))
    assert len(final_log(recorder)) < 20


def test_odd_events_do_not_break_the_stream(recorder):
    class Broken:
        def to_dict(self):
            raise RuntimeError("no")

    cycle = []
    cycle.append(cycle)
    events = [Broken(), "text", event("RunCompleted", odd=[float("nan"), cycle, "\ud800", 2**70])]
    assert len(list(watch(events))) == 3
    assert final_log(recorder)[0]["data"]["odd"] == ["nan", ["..."], "?", 2**70]


def test_errors_and_closing_pass_through(recorder):
    closed = []

    def stream():
        try:
            yield event("RunStarted")
            raise KeyError("the agent's own")
        finally:
            closed.append(True)

    with pytest.raises(KeyError):
        list(watch(stream()))
    inner = stream()
    watched = watch(inner)
    next(watched)
    watched.close()
    assert closed == [True, True]


@pytest.mark.parametrize("hanging", [False, True])
def test_flush_at_exit_is_bounded(recorder, run_python, hanging):
    recorder.hanging = hanging
    began = time.monotonic()
    run_python("from agent_steps import watch; list(watch([{'event': 'RunCompleted', 'run_id': 'r1'}]))")
    assert time.monotonic() - began < 8
    assert len(recorder.logs()) == (0 if hanging else 1)


@pytest.mark.parametrize("pause", ["StepPaused", "StepOutputReview", "StepError"])
def test_a_workflow_that_paused_at_a_step_is_posted_with_its_first_half(recorder, pause):
    list(watch([event("WorkflowStarted"), event(pause)]))
    final_log(recorder, pause)
    list(watch([event("WorkflowCompleted")]))
    names = [record["event_type"] for record in final_log(recorder, "WorkflowCompleted")]
    assert names == ["WorkflowStarted", pause, "WorkflowCompleted"]
