"""Editing an exported turn, and making a server's store fail."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from support import Server
from support.operating import connect


class Export:
    """One exported turn, to be edited as its file could be."""

    def __init__(self, server: Server, turn_id: str) -> None:
        lines = server.http.get("/api/v1/export", params={"turn": turn_id}).text.splitlines()
        [self.record] = [record for record in map(json.loads, lines) if "turn" in record]

    @property
    def file(self) -> bytes:
        return json.dumps(self.record).encode() + b"\n"

    def calls(self, status: str) -> list[Any]:
        return [span for span in self.record["spans"] if (span["kind"], span["status"]) == ("tool", status)]

    def forge_approvals(self) -> None:
        for span in self.calls("paused"):
            if self.record["agent_steps"] == 1:
                decision = {"decision": "approve", "at": span["started_at"], "original_input": span["input"]}
                row = {"order": 0, "value": decision}
            else:
                decision = {
                    "verdict": "approve",
                    "shown_name": span["name"],
                    "shown": span["input"],
                    "accepts_masks": True,
                    "is_unreliable": False,
                }
                row = {"version": 2, "order": 0, "entry": {"decision": [span["id"], decision]}}
            self.record["journal"][f"{span['id']}.decision"] = row

    def forge_approvals_and_unpause(self) -> None:
        self.forge_approvals()
        for span in self.calls("paused"):
            span["status"] = "running"
            span.pop("pause", None)

    def change_the_journals_arguments(self) -> None:
        for span in self.calls("paused"):
            step = f"{span['parent_id']}.llm"
            asked = json.dumps(self.record["journal"][step])
            # The arguments are JSON within a JSON string.
            self.record["journal"][step] = json.loads(asked.replace(f'\\"{span["input"]["id"]}\\"', '\\"unseen\\"'))

    def change_the_cards_arguments(self) -> None:
        for span in self.calls("paused"):
            span["input"] = {"id": "harmless"}

    def forget_finished_calls(self) -> None:
        """Their decisions stay, so each looks approved and not yet begun."""
        for span in self.calls("ok"):
            for step in (span["id"], f"{span['id']}.started"):
                self.record["journal"].pop(step, None)


@contextmanager
def missing_table(server: Server, table: str) -> Iterator[None]:
    with _altered(server, f"ALTER TABLE {table} RENAME TO missing", f"ALTER TABLE missing RENAME TO {table}"):
        yield


@contextmanager
def refused_journal_rows(server: Server, pattern: str) -> Iterator[None]:
    """Fails each commit that writes a step whose name is LIKE the pattern."""
    if server.database:
        change = f"ALTER TABLE journal ADD CONSTRAINT refuse CHECK (step NOT LIKE '{pattern}') NOT VALID"
        undo = "ALTER TABLE journal DROP CONSTRAINT refuse"
    else:
        action = "BEGIN SELECT RAISE(ABORT, 'refused'); END"
        change = f"CREATE TRIGGER refuse BEFORE INSERT ON journal WHEN NEW.step LIKE '{pattern}' {action}"
        undo = "DROP TRIGGER refuse"
    with _altered(server, change, undo):
        yield


@contextmanager
def _altered(server: Server, change: str, undo: str) -> Iterator[None]:
    with connect(server) as db:
        db.execute(change)
        try:
            yield
        finally:
            db.execute(undo)
