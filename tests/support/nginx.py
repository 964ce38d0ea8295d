"""A real nginx on loopback."""

import os
import shutil
import socket
from pathlib import Path

import pytest

from .process import Process, clean_env, free_port


class Nginx:
    """Serves one `location` block, with compression on as it commonly is."""

    def __init__(self, directory: Path, location: str) -> None:
        binary = shutil.which("nginx", path=f"{os.environ['PATH']}:/usr/sbin")
        if binary is None:
            (pytest.fail if os.environ.get("CI") else pytest.skip)("nginx is not installed")
        self.port = free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        directory.mkdir()
        folders = " ".join(f"{use}_temp_path {use};" for use in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi"))
        (directory / "nginx.conf").write_text(f"""
            daemon off; master_process off; pid nginx.pid; error_log stderr;
            events {{}}
            http {{
                access_log off; {folders}
                gzip on; gzip_types text/plain text/css application/json; gzip_proxied any;
                server {{ listen 127.0.0.1:{self.port}; {location} }}
            }}
        """)
        command = [binary, "-p", directory, "-c", "nginx.conf", "-e", "stderr"]
        self.process = Process(command, directory, clean_env(directory), directory / "nginx.log")
        self.process.wait_ready(self._listening)

    def close(self) -> None:
        self.process.kill()

    def _listening(self) -> bool:
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.port)) == 0
