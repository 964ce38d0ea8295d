from collections.abc import Iterator
from contextlib import closing

import pytest

from support import ModelServer, Server

from .tenants import CONFIG, TOKENS, Project, answer


@pytest.fixture(scope="session")
def echo() -> Iterator[ModelServer]:
    with closing(ModelServer()) as model:
        model.respond(answer)
        yield model


@pytest.fixture(scope="session", params=["sqlite", "postgres"])
def shared(
    request: pytest.FixtureRequest, echo: ModelServer, tmp_path_factory: pytest.TempPathFactory
) -> Iterator[Server]:
    """One server on each database, on which each test has projects of its own. Its client holds the token."""
    postgres = request.getfixturevalue("postgres") if request.param == "postgres" else None
    url = postgres.create_database() if postgres else None
    with closing(Server(tmp_path_factory.mktemp("projects"), CONFIG, {**echo.env, **TOKENS}, database=url)) as server:
        yield server.start()
    if postgres:
        postgres.drop_database(url)
    assert "panicked at" not in server.log


@pytest.fixture
def a(shared: Server) -> Iterator[Project]:
    with closing(Project(shared)) as project:
        yield project


@pytest.fixture
def b(shared: Server) -> Iterator[Project]:
    with closing(Project(shared)) as project:
        yield project
