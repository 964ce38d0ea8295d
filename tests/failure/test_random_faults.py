"""The short form of benchmarks/faults.py, in which every kind of fault comes up."""

import json
import subprocess
import sys

from support.process import ROOT
from support.server import binary


def test_every_acknowledged_span_is_there_exactly_once_after_random_faults(database):
    store = "postgres" if database else "sqlite"
    command = [sys.executable, ROOT / "benchmarks/faults.py", binary(), "--store", store, "--faults", "12"]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    figures = json.loads(result.stdout)[store]
    assert sum(figures["faults"].values()) == 12
    assert figures["acknowledged_spans"] > 0 and figures["failed_requests"]
