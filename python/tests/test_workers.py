"""Workers of multiprocessing skip `atexit`, and a Pool kills its own."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

import agent_steps
from recorder import PATIENT_EXIT

SET_UP = """
from agent_steps import LiveSpanProcessor, tool, watch
from opentelemetry.sdk.trace import TracerProvider

provider = TracerProvider()
provider.add_span_processor(LiveSpanProcessor())
tracer = provider.get_tracer("test")


@tool
def lookup(name):
    return name


def turn(name):
    with tracer.start_as_current_span(name):
        tracer.start_span("step").end()


def wrapped_tool(name):
    lookup(name)


def watched_run(name):
    list(watch([{"event": "RunStarted", "run_id": name}, {"event": "RunCompleted", "run_id": name}]))
"""
WAYS = {
    "Process": """
    for name in NAMES:
        worker = context.Process(target=work, args=[name])
        worker.start()
        worker.join()
""",
    "with Pool": """
    with context.Pool(2) as pool:
        pool.map(work, NAMES)
""",
    "closed Pool": """
    pool = context.Pool(2, maxtasksperchild=1)
    pool.map(work, NAMES)
    pool.close()
    pool.join()
""",
    "ProcessPoolExecutor": """
    with concurrent.futures.ProcessPoolExecutor(2, context) as pool:
        list(pool.map(work, NAMES))
""",
    "Pool inside a span": """
    with agent.tracer.start_as_current_span("batch"), context.Pool(2) as pool:
        pool.map(work, NAMES)
""",
}
NAMES = ["a", "b", "c"]


@pytest.fixture
def run_workers(recorder, tmp_path):
    def run(body, method="fork", function="turn", first="import agent"):
        (tmp_path / "agent.py").write_text(SET_UP if recorder.hanging else PATIENT_EXIT + SET_UP)
        (tmp_path / "main.py").write_text(f"""
import concurrent.futures, multiprocessing, time
{first}
NAMES = {NAMES}

def work(name):
    import agent
    agent.{function}(name)

if __name__ == "__main__":
    context = multiprocessing.get_context({method!r})
{body}""")
        env = {**os.environ, "PYTHONPATH": str(Path(agent_steps.__file__).parents[1])}
        result = subprocess.run([sys.executable, tmp_path / "main.py"], env=env, capture_output=True, timeout=60)
        assert result.returncode == 0, result.stderr
        return result.stdout

    return run


def ended_turns(recorder):
    return sorted(span.name for span in recorder.otlp_spans() if span.end_time_unix_nano and span.name in NAMES)


@pytest.mark.parametrize("way", WAYS)
def test_a_forked_worker_sends_the_end_of_each_turn(recorder, run_workers, way):
    run_workers(WAYS[way])
    assert ended_turns(recorder) == NAMES


@pytest.mark.parametrize("method", ["spawn", "forkserver"])
@pytest.mark.parametrize("way", ["Process", "with Pool"])
def test_so_does_a_worker_that_starts_afresh(recorder, run_workers, way, method):
    run_workers(WAYS[way], method)
    assert ended_turns(recorder) == NAMES


def test_so_does_a_worker_that_is_first_to_import_the_package(recorder, run_workers):
    run_workers(WAYS["Process"], first="")
    assert ended_turns(recorder) == NAMES


@pytest.mark.parametrize("way", ["Process", "with Pool"])
def test_a_worker_sends_a_wrapped_tools_result(recorder, run_workers, way):
    run_workers(WAYS[way], function="wrapped_tool")
    assert sorted(span["output"] for span in recorder.native_spans() if span["status"] == "ok") == NAMES


@pytest.mark.parametrize("way", ["Process", "with Pool"])
def test_a_worker_sends_the_end_of_a_watched_run(recorder, run_workers, way):
    run_workers(WAYS[way], function="watched_run")
    # A log that grows while it is being posted is posted again, so a whole one may come twice.
    assert {log[-1]["data"]["run_id"] for log in recorder.logs() if len(log) == 2} == set(NAMES)


def test_a_hanging_server_does_not_delay_every_turn_of_a_pool(recorder, run_workers):
    recorder.hanging = True
    seconds = run_workers("""
    with context.Pool(1) as pool:
        began = time.monotonic()
        pool.map(work, NAMES * 5)
        print(time.monotonic() - began)
""")
    assert float(seconds) < 10
