"""Seeded damage to a sample of every format: the server may refuse it, but never fails or stores what it cannot read.

For a longer search: FUZZ_ROUNDS=2000 FUZZ_SEED=7 pytest tests/test_fuzz.py --timeout=0
"""

import os
import random
import re
from urllib.parse import quote

import pytest

from support.operating import root, turn_ids
from support.process import ROOT

ROUNDS, SEED = int(os.environ.get("FUZZ_ROUNDS", "40")), os.environ.get("FUZZ_SEED", "1")
FORMATS = ROOT / "tests/fixtures/formats"
TOKEN = re.compile(rb""""(?:[^"\\]|\\.)*"|'[^']*'|-?\d[\d.]*|\w+""")
ODD_VALUES = [
    *b'null true 0 -1 1e308 -1e999 4294967295 18446744073709551615 9223372036854775807 [] {} [[]] [null] ""'.split(),
    *rb'"\u0000" "\ud83d" "{" "[{}]" "-1" "18446744073709551615" "9999-12-31T23:59:59Z" None ( [( \x \U'.split(),
    f'"{"é🙂" * 200}"'.encode(),
    b"[" * 300,
]


def damage(sample, chance):
    data = bytearray(sample)
    for _ in range(chance.choice((1, 2, 8))):
        at, kind = chance.randrange(len(data) + 1), chance.random()
        tokens = list(TOKEN.finditer(bytes(data)))
        if kind < 0.7 and tokens:
            # Swapping whole tokens keeps the syntax, and so reaches the code behind the parser.
            replacement = chance.choice(ODD_VALUES) if kind < 0.5 else chance.choice(tokens)[0]
            data[slice(*chance.choice(tokens).span())] = replacement
        elif kind < 0.85:
            data[at : at + 1] = chance.randbytes(1)
        elif kind < 0.95:
            data[at:at] = data[chance.randrange(at + 1) : at]
        else:
            del data[at:]
    return bytes(data)


def damage_protobuf(sample, chance):
    """Keeps the length, since almost any other change spoils the outermost frame."""
    data = bytearray(sample)
    for _ in range(chance.choice((1, 2, 8))):
        data[chance.randrange(len(data))] = chance.choice((0, 0x7F, 0xFF, chance.randrange(256)))
    return bytes(data)


def fuzz(server, samples, chance, failure):
    for _ in range(ROUNDS):
        sample = chance.choice(samples)
        body = (damage_protobuf if sample.startswith(b"\n") else damage)(sample, chance)
        failure.write_bytes(body)
        response = server.http.post("/api/v1/import", content=body)
        assert response.status_code in (200, 400), f"{failure}: {response.text}"
        for turn_id in response.json().get("turn_ids", []):
            assert server.http.get(f"/api/v1/turns/{quote(turn_id, safe='')}").status_code < 500, failure
    for turn_id in turn_ids(server):
        server.turn(turn_id)
    for name in ("jsonl", "csv", "otlp"):
        assert server.http.get("/api/v1/export", params={"format": name}).status_code == 200
    server.get("/api/v1/insights")
    turn_ids(server, q="order")
    assert " ERROR " not in server.log


@pytest.mark.parametrize("folder", sorted(path.name for path in FORMATS.iterdir() if path.is_dir()))
def test_damaged_files_are_read_or_refused(server, folder, tmp_path):
    samples = [path.read_bytes() for path in sorted((FORMATS / folder).iterdir())]
    fuzz(server, samples, random.Random(SEED), tmp_path / "last-input")


def test_damaged_exports_are_read_or_refused(server, tmp_path):
    server.post("/api/v1/import", (FORMATS / "agno/agent_tool.jsonl").read_bytes())
    samples = [server.http.get("/api/v1/export", params={"format": name}).content for name in ("jsonl", "otlp")]
    fuzz(server, samples, random.Random(SEED), tmp_path / "last-input")


def test_an_import_does_not_report_a_turn_that_it_rejected(server):
    imported = server.post("/api/v1/import", {"spans": [root("good"), root("\0"), root("x" * 300)]})
    assert (imported["turns"], imported["turn_ids"], imported["skipped"]) == (1, ["good"], 2)
