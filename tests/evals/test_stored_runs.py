"""Stored runs: their routes, their turns, and what an assistant reads of them."""

import asyncio
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager

import pytest
import tomllib
from mcp import ClientSession, StdioServerParameters, stdio_client
from mcp.shared.exceptions import MCPError

from support import Hold, say, wait_until
from support.agents import column, refusal
from support.process import clean_env
from support.server import binary
from support.traces import pick

from .suite import AGENT, asked, by_case


@pytest.fixture
def server(start_server):
    return start_server(AGENT)


@pytest.fixture
def runs(suite, model, server):
    """The runs `main` and `change`, between which the case `refund` got worse."""
    suite.add("greeting")
    suite.add("refund")
    flags = ["--url", server.url, "--repeat", "4"]
    model.respond(lambda _: "Right")
    main = suite.json(*flags, "--label", "main")
    model.respond(lambda request: "Wrong" if asked(request) == "refund" else "Right")
    return main, suite.json(*flags, "--label", "change", "--baseline", "main", exits=1)


def test_runs_are_listed_read_compared_and_deleted(database, server, runs):
    main, change = runs
    listed = server.get("/api/v1/evals")["runs"]
    assert [pick(run, "label", "passed", "runs", "change") for run in listed] == [
        ("change", 4, 8, "worse"),
        ("main", 8, 8, None),
    ]
    assert listed[0]["cost_usd"] == pytest.approx(8 * 0.00045) and listed[0]["latency_ms"] > 0
    assert server.get("/api/v1/evals/change")["cases"] == change["cases"]
    assert server.get(f"/api/v1/evals/{main['id']}")["cases"] == main["cases"]
    turned = server.get("/api/v1/evals/main", baseline="change")
    assert by_case(turned, "change") == {"greeting": "same", "refund": "better"}
    refusal(server.http.get("/api/v1/evals/nightly"), 404)
    assert "nightly" in refusal(server.http.get("/api/v1/evals/main?baseline=nightly"), 404)

    before, after = (by_case(run, "turn_ids")["refund"][0] for run in runs)
    [verdict] = server.turn(after)["scores"]
    assert pick(verdict, "name", "value") == ("test", "failed") and 'contains "Right"' in verdict["comment"]
    assert server.get(f"/api/v1/turns/{before}/compare/{after}")["first_divergence"] is not None

    assert server.http.delete("/api/v1/evals/main").json() == {"deleted_turns": 8}
    refusal(server.http.delete("/api/v1/evals/main"), 404)
    refusal(server.http.get(f"/api/v1/turns/{before}"), 404)
    assert set(column(server.turns(tests=True), "test_run")) == {"change"}
    assert by_case(server.get("/api/v1/evals/change"), "change") == {"greeting": None, "refund": None}


def test_test_turns_stay_out_of_lists_and_figures_unless_asked_for(database, server, runs):
    real = server.send("refund")
    assert column(server.turns(), "id") == [real["id"]]
    wait_until(lambda: len(server.turns(q="refund", tests=True)) >= 8, "the search index")
    assert column(server.turns(q="refund"), "id") == [real["id"]]
    assert server.get("/api/v1/turns")["total"] == server.get("/api/v1/insights")["total"]["turns"] == 1
    assert len(server.turns(run="change")) == server.get("/api/v1/insights", run="change")["total"]["turns"] == 8
    assert len(server.turns(run="change", **{"score.test": "failed"})) == 4
    conversations, _ = server.post("/ui/history", {"most": 50})
    assert column(conversations, "id") == ["c1"]


def test_a_run_fills_in_while_it_goes_on_and_ends_with_a_link(suite, model, server):
    suite.add("first")
    suite.add("second")
    hold = Hold(0)
    model.script("Right", say("Right", hold=hold))
    with ThreadPoolExecutor() as pool:
        result = pool.submit(suite.run, "--data-dir", str(server.data_dir), "--label", "main")
        hold.wait()
        run = server.get("/api/v1/evals/main")
        hold.release()
    assert (run["finished"], by_case(run, "passed")) == (False, {"first": 1, "second": 0})
    assert result.result().stdout.splitlines()[-1] == f"{server.url}/evals?run={run['id']}"
    assert server.get("/api/v1/evals/main")["finished"]


def test_a_baseline_travels_as_a_file_to_a_machine_with_no_server(suite, server, runs, cli):
    exported = cli("export", "--url", server.url, "--where", "run=main")
    assert exported.returncode == 0, exported.stderr
    (suite.directory / "main.jsonl").write_text(exported.stdout)
    imported = cli("import", "main.jsonl", env=suite.env)
    assert imported.returncode == 0, imported.stderr
    run = suite.json("--repeat", "4", "--baseline", "main", exits=1)
    assert by_case(run, "change") == {"greeting": "same", "refund": "worse"}


def test_an_assistant_gets_a_test_and_reads_a_run_but_scores_only_behind_the_flag(server, runs, tmp_path):
    turn = server.send("Where is it?")
    score = {"turn_id": turn["id"], "name": "helpful", "value": 0, "comment": "Wrong order."}

    @asynccontextmanager
    async def connect(*flags):
        arguments = ["mcp", "--url", server.url, *flags]
        command = StdioServerParameters(command=str(binary()), args=arguments, env=clean_env(tmp_path))
        async with stdio_client(command) as streams, ClientSession(*streams) as session:
            await session.initialize()
            yield session

    async def ask(session, tool, **arguments):
        return (await session.call_tool(tool, arguments)).content[0].text

    async def talk():
        async with connect() as session:
            assert tomllib.loads(await ask(session, "get_test", turn_id=turn["id"]))["message"] == "Where is it?"
            assert [line.split()[0] for line in (await ask(session, "read_run")).splitlines()] == ["change", "main"]
            read = await ask(session, "read_run", label="change")
            assert read.splitlines()[1].startswith("refund: 0 of 4 passed, worse, see turn ")
            assert await ask(session, "read_run", label=f"{server.url}/evals?run={runs[1]['id']}") == read
            assert "better" in await ask(session, "read_run", label="main", baseline="change")
            assert "no run" in await ask(session, "read_run", label="nightly")
            assert "score_turn" not in [tool.name for tool in (await session.list_tools()).tools]
            with pytest.raises(MCPError, match="no tool named score_turn"):
                await ask(session, "score_turn", **score)
            assert server.turn(turn["id"])["scores"] == []

        async with connect("--allow-scores") as session:
            assert await ask(session, "score_turn", **score) == "Stored."
            assert "mistyped" in await ask(session, "score_turn", **{**score, "turn_id": "mistyped"})

    asyncio.run(talk())
    [stored] = server.turn(turn["id"])["scores"]
    assert pick(stored, "name", "value", "comment", "author") == ("helpful", 0, "Wrong order.", "assistant")
