"""Fixtures for tests of what the product does when nothing is set to make it careful."""

from collections.abc import Callable
from typing import Any

import pytest

from support import Server

from ..agents.conftest import serve, tools

__all__ = ["serve", "tools"]


@pytest.fixture
def refused_start(start_server: Callable[..., Server]) -> Callable[..., str]:
    """Takes what `start_server` takes, and gives the output of a server that must not start."""

    def start(*args: Any, **options: Any) -> str:
        with pytest.raises(AssertionError, match="exited with 1 while starting") as refusal:
            start_server(*args, **options)
        return str(refusal.value)

    return start
