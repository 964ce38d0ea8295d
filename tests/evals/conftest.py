"""Fixtures for tests of scores, judges and test runs."""

from pathlib import Path

import pytest

from support import ModelServer

from ..agents.conftest import serve, tools
from .suite import Suite

__all__ = ["serve", "tools"]


@pytest.fixture
def suite(tmp_path: Path, model: ModelServer) -> Suite:
    return Suite(tmp_path, model)
