"""Ingest on a throwaway PostgreSQL with its default settings, which flush every commit, and on SQLite to compare."""

import os
import shutil
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from harness import arguments, report, serve
from workload import SPANS_PER_TURN, Workload, ingest


@contextmanager
def database() -> Iterator[str]:
    """Yields the URL of a cluster that listens on a Unix socket alone."""
    initdb = shutil.which("initdb") or max(Path("/usr/lib/postgresql").glob("*/bin/initdb"), default=None)
    if not initdb:
        raise SystemExit("PostgreSQL is not installed")
    binaries = Path(initdb).resolve().parent
    user = "postgres" if os.geteuid() == 0 else None  # PostgreSQL refuses to run as root.
    with tempfile.TemporaryDirectory(prefix="agent-steps-benchmark-") as directory:

        def run(program: str, *args: str) -> None:
            command = [str(binaries / program), "--pgdata=data", *args]
            subprocess.run(command, cwd=directory, env={}, user=user, stdout=subprocess.DEVNULL, check=True)

        if user:
            shutil.chown(directory, user)
        run("initdb", "--username=postgres", "--auth=trust", "--encoding=UTF8", "--no-locale")
        run("pg_ctl", "start", "--wait", "--log=log", f"--options=-h '' -k {directory}")
        try:
            yield f"postgres://postgres@localhost/postgres?host={directory}"
        finally:
            run("pg_ctl", "stop", "--wait", "--mode=immediate")


def main() -> None:
    options = arguments(__doc__, spans=100_000)
    workload, turns = Workload(options.seed), range(options.spans // SPANS_PER_TURN)
    with database() as url, serve(options.binary, AGENT_STEPS_DATABASE_URL=url) as server:
        postgres = ingest(server, workload, turns)
    with serve(options.binary) as server:
        sqlite = ingest(server, workload, turns)
    report({"spans": len(turns) * SPANS_PER_TURN, "postgres": postgres, "sqlite": sqlite})


if __name__ == "__main__":
    main()
