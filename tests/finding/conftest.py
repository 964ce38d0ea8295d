from collections.abc import Iterator
from contextlib import closing

import pytest

from support import Server


@pytest.fixture(scope="module", params=["sqlite", "postgres"])
def store(request: pytest.FixtureRequest, tmp_path_factory: pytest.TempPathFactory) -> Iterator[Server]:
    """One server on each database for all the tests of a file, which keep their turns apart by id and project."""
    postgres = request.getfixturevalue("postgres") if request.param == "postgres" else None
    url = postgres.create_database() if postgres else None
    with closing(Server(tmp_path_factory.mktemp("server"), database=url)) as server:
        yield server.start()
    if postgres:
        postgres.drop_database(url)
    assert "panicked at" not in server.log
