from collections.abc import Iterator
from contextlib import closing

import pytest

from support import Server


@pytest.fixture(scope="module")
def shared_server(tmp_path_factory: pytest.TempPathFactory) -> Iterator[Server]:
    """One server for all the tests of a file, which send traces of different ids."""
    with closing(Server(tmp_path_factory.mktemp("server"))) as server:
        yield server.start()
    assert "panicked at" not in server.log
