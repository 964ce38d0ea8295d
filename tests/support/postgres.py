"""A throwaway PostgreSQL cluster."""

import itertools
import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import psycopg

from .process import clean_env, free_port


def find_binaries() -> Path | None:
    """Debian's newest version, else whatever is on PATH."""
    debian = Path("/usr/lib/postgresql").glob("*/bin/initdb")
    initdb = max(debian, key=lambda path: float(path.parts[-3]), default=None) or shutil.which("initdb")
    return Path(initdb).resolve().parent if initdb else None


class Postgres:
    def __init__(self, binaries: Path) -> None:
        self.port = free_port()
        self._binaries = binaries
        self._numbers = itertools.count(1)
        # PostgreSQL refuses to run as root, and its own user cannot enter pytest's directories.
        self._user = "postgres" if os.geteuid() == 0 else None
        self._directory = Path(tempfile.mkdtemp(prefix="agent-steps-postgres-"))
        self._data = self._directory / "data"
        self._log = self._directory / "postgres.log"
        if self._user:
            shutil.chown(self._directory, self._user)

    def create(self) -> None:
        self._run("initdb", "--username=postgres", "--auth=trust", "--encoding=UTF8", "--no-locale", "--no-sync")
        settings = f"port = {self.port}\nlisten_addresses = '127.0.0.1'\nunix_socket_directories = ''\nfsync = off\n"
        with (self._data / "postgresql.conf").open("a") as conf:
            conf.write(settings)
        self.start()

    @property
    def running(self) -> bool:
        return (self._data / "postmaster.pid").exists()

    def start(self) -> None:
        self._run("pg_ctl", "start", "--wait", f"--log={self._log}")

    def stop(self) -> None:
        self._run("pg_ctl", "stop", "--wait", "--mode=fast")

    def restart(self) -> None:
        """Drops every connection, and keeps the port and the data."""
        self.stop()
        self.start()

    def close(self) -> None:
        if self.running:
            self._run("pg_ctl", "stop", "--wait", "--mode=immediate")
        shutil.rmtree(self._directory)

    def create_database(self) -> str:
        """The URL of a new, empty database."""
        name = f"test_{next(self._numbers)}"
        self._execute(f"CREATE DATABASE {name}")
        return self._url(name)

    def drop_database(self, url: str) -> None:
        self._execute(f"DROP DATABASE {url.rpartition('/')[2]} WITH (FORCE)")

    def _url(self, name: str) -> str:
        return f"postgres://postgres@127.0.0.1:{self.port}/{name}"

    def _execute(self, statement: str) -> None:
        with psycopg.connect(self._url("postgres"), autocommit=True) as connection:
            connection.execute(statement)

    def _run(self, program: str, *args: str) -> None:
        result = subprocess.run(
            [self._binaries / program, *args],
            cwd=self._directory,
            env=clean_env(self._directory, {"PGDATA": str(self._data)}),
            user=self._user,
            capture_output=True,
            text=True,
            timeout=90,
        )
        if result.returncode:
            log = self._log.read_text() if self._log.exists() else ""
            raise RuntimeError(f"{program} failed:\n{result.stdout}{result.stderr}{log}")
