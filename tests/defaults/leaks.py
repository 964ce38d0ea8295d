"""All that someone could read who holds a store, a backup or a server's answers. Everything is in lower case."""

import re
from contextlib import suppress
from pathlib import Path

import zstandard

from support import Server
from support.operating import ZSTD_MAGIC, decompressor, stored_text
from support.server import run_cli

LARGEST_PAGE = 1 << 16


def in_files(directory: Path) -> str:
    """The files' bytes and each zstd frame among them, so free pages and the write-ahead log count too."""
    zstd = decompressor()
    pieces = []
    for path in directory.iterdir():
        with suppress(FileNotFoundError):
            pieces.append(content := path.read_bytes())
            for frame in re.finditer(re.escape(ZSTD_MAGIC), content):
                with suppress(zstandard.ZstdError):
                    pieces.append(zstd.decompressobj().decompress(content[frame.start() :][:LARGEST_PAGE]))
    return b"\n".join(pieces).decode("latin-1").lower()


def in_store(server: Server) -> dict[str, str]:
    """By place. PostgreSQL's files and backups are PostgreSQL's own matter."""
    places = {"tables": stored_text(server)}
    if not server.database:
        places["files"] = in_files(server.data_dir)
        backup = server.directory / f"backup-{len(list(server.directory.glob('backup-*')))}"
        result = run_cli("backup", backup, "--data-dir", server.data_dir, cwd=server.directory)
        assert result.returncode == 0, result.stderr
        places["backup"] = in_files(backup)
    return places


def in_answers(server: Server) -> dict[str, str]:
    """By place: each export, and every turn with its spans, its audit log and its saved test."""
    paths = [f"/api/v1/export?format={form}" for form in ("jsonl", "csv", "otlp")] + ["/api/v1/insights"]
    for turn in server.turns(limit=20):
        path = f"/api/v1/turns/{turn['id']}"
        paths += [path, f"{path}/audit", f"{path}/test"]
        paths += [f"{path}/spans/{span['id']}" for span in server.turn(turn["id"])["spans"]]
    return {path: server.http.get(path).text.lower() for path in paths}


def holding(word: str, places: dict[str, str]) -> list[str]:
    """The places that hold the word's end, since SQLite's index leaves out a start that two words share."""
    return [place for place, text in places.items() if word.lower()[4:] in text]
