"""Fixtures for what breaks around a server: its disk, and its connections to the database."""

import subprocess
from collections.abc import Callable, Iterator
from contextlib import closing
from pathlib import Path

import pytest
from benchmarks.wire import Wire

from support import Server
from support.postgres import Postgres


@pytest.fixture
def wire(postgres: Postgres, postgres_url: str) -> Iterator[Wire]:
    with closing(Wire(postgres.port)) as wire:
        yield wire


@pytest.fixture
def wired(start_server: Callable[..., Server], postgres: Postgres, postgres_url: str, wire: Wire) -> Server:
    """A replica that reaches the database through `wire`. Without a cache, each statement crosses it as text."""
    url = postgres_url.replace(f":{postgres.port}/", f":{wire.port}/")
    return start_server(database=f"{url}?statement-cache-capacity=0")


@pytest.fixture
def direct(start_server: Callable[..., Server], postgres_url: str) -> Server:
    """Another replica on the same database."""
    return start_server(database=postgres_url)


@pytest.fixture
def mount() -> Iterator[Callable[..., None]]:
    """Takes the place, then mount's other arguments. Skips the test where mounting is not allowed."""
    places: list[Path] = []

    def mount(place: Path, *arguments: str | Path) -> None:
        place.mkdir(exist_ok=True)
        if subprocess.run(["mount", *arguments, place], capture_output=True).returncode:
            pytest.skip("this needs the right to mount")
        places.append(place)

    yield mount
    for place in places:
        subprocess.run(["umount", "--lazy", place], check=True)
