import os
import subprocess
import sys
from collections.abc import Callable, Iterator
from pathlib import Path

import pytest

import agent_steps
from recorder import Recorder
from senders_left import close_package_senders


@pytest.fixture
def recorder(monkeypatch: pytest.MonkeyPatch) -> Iterator[Recorder]:
    recorder = Recorder()
    monkeypatch.setenv("AGENT_STEPS_URL", recorder.url)
    monkeypatch.delenv("AGENT_STEPS_TOKEN", raising=False)
    monkeypatch.delenv("AGENT_STEPS_INGEST_TOKEN", raising=False)
    monkeypatch.delenv("AGENT_STEPS_PROXY", raising=False)
    yield recorder
    recorder.stop()
    close_package_senders()
    recorder.release_port()


@pytest.fixture
def run_python(recorder: Recorder) -> Callable[..., subprocess.CompletedProcess[str]]:
    """Runs a program to its end in a new interpreter."""

    def run(code: str) -> subprocess.CompletedProcess[str]:
        env = {**os.environ, "PYTHONPATH": str(Path(agent_steps.__file__).parents[1])}
        result = subprocess.run([sys.executable, "-c", code], env=env, capture_output=True, text=True, timeout=60)
        assert result.returncode == 0, result.stderr
        return result

    return run
