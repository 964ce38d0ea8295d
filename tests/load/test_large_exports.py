"""Whatever is exported can be imported: a turn too heavy for one line, and histories that are written once."""

import json
import random

import pytest

from support import Call, Reply, call
from support.agents import fork, steps
from support.generated import heavy_text, prose
from support.operating import child
from support.traces import everything, native, pick

MESSAGES = 6


@pytest.fixture(params=[("api", "sqlite"), ("api", "postgres"), ("cli", "sqlite"), ("cli", "postgres")], ids="-".join)
def route(request):
    return request.param


@pytest.fixture
def copy(route, serve, request):
    """An empty server to import into."""
    return serve(request.getfixturevalue("postgres_url") if route[1] == "postgres" else None)


@pytest.fixture
def move(route, cli, tmp_path):
    """Exports from one server and imports into another. Returns the file's records and the import's summary."""

    def by_api(source, target):
        exported = export(source)
        return records(exported), target.post("/api/v1/import", exported)

    def by_cli(source, target):
        exported = cli("export", "--url", source.url, "--output", "all.jsonl")
        imported = cli("import", "all.jsonl", "--url", target.url, "--json")
        assert (exported.returncode, imported.returncode, imported.stderr) == (0, 0, ""), exported.stderr
        return records((tmp_path / "all.jsonl").read_bytes()), json.loads(imported.stdout)

    return by_api if route[0] == "api" else by_cli


def export(server):
    response = server.http.get("/api/v1/export?format=jsonl")
    assert response.status_code == 200
    return response.content


def records(exported):
    return [json.loads(line) for line in exported.splitlines()]


def converse(server, model, messages=MESSAGES):
    """Each turn adds 9 kB to the history. The last calls a tool."""
    chance = random.Random(1)
    model.script(*(prose(chance, 8_000) for _ in range(messages - 1)), call("lookup", id="1"), "Shipped.")
    return [server.send(prose(chance, 1_000)) for _ in range(messages)]


def test_a_turn_on_several_lines_comes_back_the_same(serve, copy, move):
    source = serve()
    source.post_spans(native("heavy", "root", "agent", input="Count", tags=["big"]), native("light", "root", "agent"))
    for number in range(12):
        output = f"Call {number} {heavy_text(8)}"
        source.post_spans(native("heavy", f"call{number}", "tool", output=output))
    source.post("/api/v1/turns/heavy/scores", {"name": "helpful", "value": 1})

    lines, summary = move(source, copy)
    assert any("rest_of" in line for line in lines)
    assert [line.get("more", False) for line in lines] == [True] * (len(lines) - 1) + [False]
    assert pick(summary, "turns", "new_spans", "skipped", "problems") == (2, 14, 0, [])
    assert pick(move(source, copy)[1], "new_spans", "skipped", "problems") == (0, 0, [])
    assert everything(copy) == everything(source)


def test_a_long_conversation_comes_back_the_same_and_goes_on(serve, model, copy, move):
    source = serve()
    last = converse(source, model)[-1]
    history = model.requests[-1].messages

    lines, summary = move(source, copy)
    assert any(it["repeats"] for line in lines for it in line.get("long_lists", []))
    assert pick(summary, "turns", "skipped", "problems") == (MESSAGES, 0, [])
    assert pick(move(source, copy)[1], "new_spans", "skipped", "problems") == (0, 0, [])
    assert everything(copy) == everything(source)

    model.script("You are welcome.", "Lost.")
    assert copy.send("Thanks")["status"] == "ok"
    assert model.requests[-1].messages[:-2] == history
    assert fork(copy, steps(last, "tool")[0], output="lost")["final_text"] == "Lost."
    assert model.requests[-1].messages[:-1] == history[:-1]


def test_an_export_grows_with_a_conversations_text(serve, model):
    server = serve()
    converse(server, model, 12)
    first = model.requests[0].messages[-1]["content"]
    # Its own turn has it in several places, and a history is written in full while it is short.
    assert export(server).count(first.encode()) < 20


def test_an_export_of_one_turn_has_its_whole_history(serve, model):
    source, copy = serve(), serve()
    last = converse(source, model)[-1]["id"]
    copy.post("/api/v1/import", source.http.get("/api/v1/export", params={"format": "jsonl", "turn": last}).content)
    assert everything(copy) == {last: everything(source)[last]}


def test_records_that_repeat_a_missing_line_are_refused_and_never_imported_changed(serve, model):
    source = serve()
    converse(source, model)
    lines, original, refusals = export(source).splitlines(keepends=True), everything(source), 0

    for missing in (0, 2, 3):
        copy = serve()
        response = copy.http.post("/api/v1/import", content=b"".join(lines[:missing] + lines[missing + 1 :]))
        imported = everything(copy)
        assert imported == {id: original[id] for id in imported}
        if len(imported) < MESSAGES - 1:
            refusals += 1
            problems = response.json()["problems"] if response.is_success else [response.json()["error"]]
            assert any("repeats" in problem and "line" in problem for problem in problems), problems
    assert refusals


@pytest.mark.parametrize("status", ["ok", "running"])
def test_a_turn_whose_spans_could_never_be_in_memory_together_is_moved(serve, status):
    source, copy, text = serve(), serve(), heavy_text(64)
    source.post_spans(native("heavy", "root", "agent"))
    for number in range(12):
        source.post_spans(child(f"call{number}", "heavy", status=status, input=f"Call {number} {text}"))

    assert pick(copy.post("/api/v1/import", export(source)), "new_spans", "skipped", "problems") == (13, 0, [])
    assert copy.span("heavy", "call11")["input"] == f"Call 11 {text}"


def test_a_turn_with_a_heavy_journal_is_moved(serve, model, tools):
    source, copy = serve(), serve()
    tools.answers["lookup"] = heavy_text(16)
    model.script(Reply(calls=[Call("lookup", {"id": str(number)}) for number in range(40)]), "Done.")
    turn = source.send("Go")

    summary = copy.post("/api/v1/import", export(source))
    assert pick(summary, "new_spans", "skipped", "problems") == (turn["span_count"], 0, [])


def test_a_missing_line_of_a_heavy_turn_is_reported(serve):
    source, copy = serve(), serve()
    source.post_spans(*(native("heavy", id, "tool", output=heavy_text(20)) for id in ("root", "a", "b", "c")))
    first, _, *others = export(source).splitlines(keepends=True)
    assert others and copy.post("/api/v1/import", b"".join([first, *others]))["problems"]
