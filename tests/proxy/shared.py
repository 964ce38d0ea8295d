"""One server for many tests, since a new one spends half a second on its first model call."""

import os
import signal
import uuid
from datetime import datetime, timezone
from typing import Any

from support import Server


class SharedServer(Server):
    """Between `begin` and `end` it looks new: it lists only later turns, and has a new default conversation."""

    def begin(self) -> None:
        self.since = datetime.now(timezone.utc).isoformat()
        self.conversation = uuid.uuid4().hex
        # An empty file would be taken for one that an editor is still writing.
        self.config = "# Nothing yet."
        self.config_path.write_text(self.config)
        if not self.running:
            self.start()
        self.get("/api/v1/agents")  # It reads the configuration again.

    def end(self) -> None:
        if not self.running:
            self.start()
        os.kill(self.process.pid, signal.SIGCONT)
        for turn in self.turns():
            if turn["status"] in ("running", "paused"):
                self.http.post(f"/api/v1/turns/{turn['id']}/cancel")
        for tool in self.get("/api/v1/agents")["breakpoints"]:
            self.http.delete(f"/api/v1/breakpoints/{tool}")
        while self._streams:
            self._streams.pop().close()
        for path in self.directory.iterdir():
            if path.is_file() and path.name not in ("server.log", self.config_path.name):
                path.unlink()

    def turns(self, **filters: Any) -> Any:
        return super().turns(**{"from": self.since, **filters})

    def send(self, text: str, conversation: str = "", **options: Any) -> Any:
        return super().send(text, conversation or self.conversation, **options)
