"""Fixtures for programs written on real SDKs, whose model is a strict stand-in."""

from collections.abc import Callable, Iterator
from contextlib import closing

import pytest

from support import Server
from support.providers import StandIn, Whole

from .bench import Bench
from .catalog import PROGRAMS, Program


@pytest.fixture
def stand_in() -> Iterator[StandIn]:
    with closing(StandIn()) as stand_in:
        stand_in.respond(lambda _: Whole({"error": {"message": "The script has ended."}}, 400))
        yield stand_in
    assert stand_in.refusals == [], "the model's API refused a request"


@pytest.fixture
def bench(start_server: Callable[..., Server], stand_in: StandIn) -> Bench:
    return Bench(start_server("", env=stand_in.env), stand_in)


@pytest.fixture(params=list(PROGRAMS))
def program(request: pytest.FixtureRequest) -> Program:
    """Runs the test on each program, or on those that an indirect parameter names."""
    return PROGRAMS[request.param]
