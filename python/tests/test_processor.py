import gc
import time

import pytest
from opentelemetry.sdk.trace import TracerProvider

from agent_steps import LiveSpanProcessor, _otel
from recorder import PATIENT_EXIT, wait_until


def traced(**options):
    provider = TracerProvider(shutdown_on_exit=False)
    provider.add_span_processor(LiveSpanProcessor(**options))
    return provider, provider.get_tracer("test")


def test_sends_the_start_each_change_and_the_end(recorder):
    provider, tracer = traced()
    span = tracer.start_span("draft")
    assert wait_until(recorder.otlp_spans)[0].end_time_unix_nano == 0
    span.update_name("lookup")
    wait_until(lambda: recorder.otlp_spans()[-1].name == "lookup")
    span.set_attribute("order", "123")
    wait_until(lambda: recorder.otlp_spans()[-1].attributes)
    span.end()
    assert provider.force_flush()
    assert [sent.end_time_unix_nano > 0 for sent in recorder.otlp_spans()] == [False, False, False, True]


def test_beats_for_open_traces_without_resending_them(recorder):
    _, tracer = traced()
    tracer.start_span("finished").end()
    tracer.start_span("dropped without an end")
    gc.collect()
    span = tracer.start_span("slow")
    wait_until(lambda: len(recorder.heartbeats()) >= 2)
    assert recorder.heartbeats()[-1] == [f"{span.context.trace_id:032x}"]
    assert [sent.name for sent in recorder.otlp_spans()].count("slow") == 1


def test_retries_on_503(recorder):
    recorder.statuses = [503, 503]
    provider, tracer = traced()
    tracer.start_span("once").end()
    assert provider.force_flush()
    assert [span.name for span in recorder.otlp_spans() if span.end_time_unix_nano] == ["once"]


def test_an_outage_logs_once_and_keeps_the_newest_spans(recorder, caplog, monkeypatch):
    monkeypatch.setattr(_otel, "MAX_SPANS", 5)
    recorder.stop()
    provider, tracer = traced()
    for number in range(20):
        tracer.start_span(str(number)).end()
        assert not provider.force_flush()
    recorder.start()
    assert [span.name for span in wait_until(recorder.otlp_spans)] == ["15", "16", "17", "18", "19"]
    assert len(caplog.records) == 1
    assert recorder.url in caplog.text


def test_a_refused_request_is_not_retried(recorder, caplog):
    recorder.status = 401
    provider, tracer = traced()
    tracer.start_span("refused").end()
    provider.force_flush()
    recorder.status = 200
    tracer.start_span("accepted").end()
    provider.force_flush()
    assert {span.name for span in recorder.otlp_spans()} == {"accepted"}
    assert "401" in caplog.text


def test_a_hanging_server_delays_neither_spans_nor_shutdown(recorder):
    recorder.hanging = True
    provider, tracer = traced()
    began = time.monotonic()
    for _ in range(200):
        tracer.start_span("step").end()
    provider.shutdown()
    assert time.monotonic() - began < 6


def test_a_span_that_cannot_be_encoded_spares_the_others(recorder):
    provider, tracer = traced()
    tracer.start_span("\ud800").end()
    tracer.start_span("fine").end()
    assert provider.force_flush()
    assert {span.name for span in recorder.otlp_spans()} == {"fine"}


def test_a_bad_address_is_only_a_warning(recorder, caplog):
    provider, tracer = traced(url=f"127.0.0.1:{recorder.port}")
    tracer.start_span("step").end()
    provider.force_flush()
    assert "is not a server address" in caplog.text


@pytest.mark.parametrize(
    ("argument", "ingest", "expected"), [("given", "ingest", "given"), (None, "ingest", "ingest"), (None, "", "full")]
)
def test_token_precedence(recorder, monkeypatch, argument, ingest, expected):
    monkeypatch.setenv("AGENT_STEPS_TOKEN", "full")
    monkeypatch.setenv("AGENT_STEPS_INGEST_TOKEN", ingest)
    _, tracer = traced(token=argument)
    tracer.start_span("step").end()
    assert wait_until(lambda: recorder.requests)[0].authorization == f"Bearer {expected}"


def test_parent_and_forked_child_both_flush_at_exit(recorder, run_python):
    run_python(f"""{PATIENT_EXIT}
import os
from agent_steps import LiveSpanProcessor
from opentelemetry.sdk.trace import TracerProvider
provider = TracerProvider()
provider.add_span_processor(LiveSpanProcessor())
tracer = provider.get_tracer("test")
tracer.start_span("parent").end()
if os.fork():
    os.wait()
else:
    tracer.start_span("child").end()
""")
    assert sorted(span.name for span in recorder.otlp_spans() if span.end_time_unix_nano) == ["child", "parent"]


def test_the_rest_of_the_package_needs_no_opentelemetry(run_python):
    code = """
import sys
sys.modules["opentelemetry"] = None
from agent_steps import *
try:
    from agent_steps import LiveSpanProcessor
except ImportError as error:
    print(error)
"""
    assert "install agent-steps[otel]" in run_python(code).stdout
