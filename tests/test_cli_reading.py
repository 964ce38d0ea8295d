"""`traces`, `show`, `import`, `export` and `mcp`."""

import asyncio
import json

import pytest
from mcp import ClientSession, StdioServerParameters, stdio_client

from support.process import clean_env
from support.server import binary
from support.traces import FIXTURES, native, usage

SAMPLE = FIXTURES / "formats/agno/agent_tool.jsonl"
SPANS = [
    native("first", "root", "handler", 0, 3, input="Where is my parcel?", output="In Lisbon.", project="shop"),
    native("first", "call", "llm", 0, 1, model="gpt-4o", usage=usage(1200, 30)),
    native("first", "track", "tool", 1, 2, input={"id": 7}, output="word " * 20_000 + "FIN"),
    native("first", "plumbing", "other", 2, 3, folded=True),
    native("second", "root", "handler", 5, 6, input="Refund \x1b[2J\x1b]0;x\x07me", status="error", error="No stock"),
]


@pytest.fixture(params=["server", "no-server"])
def run(request, cli, start_server):
    """Runs a command on a store that holds SPANS, whether or not its server is up."""
    server = start_server()
    server.post_spans(*SPANS)
    if request.param == "no-server":
        server.stop()
    return lambda *args, **options: cli(*args, "--data-dir", server.data_dir, **options)


def test_traces_lists_newest_first_and_takes_words_filters_and_cursors(run):
    lines = run("traces").stdout.splitlines()
    assert len(lines) == 2 and "second" in lines[0] and "error" in lines[0] and "Where is my parcel?" in lines[1]
    for args in [["lisbon"], ["--project", "shop"], ["--used-model", "gpt-4o"], ["--tool", "track"]]:
        assert [turn["id"] for turn in json.loads(run("traces", "--json", *args).stdout)["turns"]] == ["first"]
    next_page = run("traces", "--limit", "1").stderr.split()[-1]
    assert "first" in run("traces", next_page).stdout
    assert "No turn matches" in run("traces", "unicorn").stderr


def test_any_filter_is_given_with_where_and_a_misspelt_one_is_refused(run):
    listed = run("traces", "--json", "--where", "input.id=>6", "--where", "duration_ms=3000")
    assert [turn["id"] for turn in json.loads(listed.stdout)["turns"]] == ["first"]
    report = run("export", "--format", "markdown", "--where", "phrase=no stock").stdout
    assert "No stock" in report and "parcel" not in report and "\x1b" not in report
    refused = run("export", "--where", "relase=2")
    assert refused.returncode and "relase" in refused.stderr and refused.stdout == ""


def test_show_prints_a_tree_and_folds_plumbing_unless_asked(run):
    shown = run("show", "first").stdout
    assert all(text in shown for text in ["Where is my parcel?", "gpt-4o", "track", "In Lisbon."])
    assert "plumbing" not in shown and "plumbing" in run("show", "first", "--raw").stdout
    assert json.loads(run("show", "first", "--json").stdout)["input_tokens"] == 1200
    missing = run("show", "third")
    assert missing.returncode == 1 and "third" in missing.stderr


def test_colour_is_the_programs_own_and_never_the_traces(run):
    colour = {"NO_COLOR": "", "CLICOLOR_FORCE": "1"}
    for shown in [run("show", "second", env=colour).stdout, run("traces", env=colour).stdout]:
        assert "\x1b[" in shown and "\x1b[2J" not in shown and "\x1b]" not in shown


def test_export_pipes_into_import(run, cli, tmp_path):
    result = cli("import", "-", "--data-dir", "copy", stdin=run("export").stdout)
    assert result.returncode == 0 and "2 turns" in result.stdout
    run("export", "--format", "csv", "--output", "turns.csv")
    copied = cli("export", "--format", "csv", "--data-dir", "copy").stdout
    assert copied == (tmp_path / "turns.csv").read_text()


def test_import_goes_on_past_a_bad_file_and_exits_1(run, tmp_path):
    (tmp_path / "notes.txt").write_text("Not a trace")
    (tmp_path / "cut.jsonl").write_bytes(SAMPLE.read_bytes()[:-30])
    result = run("import", "notes.txt", "absent.json", "cut.jsonl", "--project", "old")
    assert result.returncode == 1 and "cut.jsonl: Agno: 1 turn" in result.stdout
    notes, absent, cut = result.stderr.splitlines()
    assert "OTLP" in notes and "absent.json" in absent and "cut off" in cut
    assert len(run("traces", "--project", "old").stdout.splitlines()) == 1


def test_mcp_searches_and_reads_in_answers_that_fit_a_context_window(server, tmp_path):
    server.post_spans(*SPANS)
    command = StdioServerParameters(command=str(binary()), args=["mcp", "--url", server.url], env=clean_env(tmp_path))

    async def talk():
        async with stdio_client(command) as streams, ClientSession(*streams) as session:

            async def ask(tool, **arguments):
                return (await session.call_tool(tool, arguments)).content[0].text

            await session.initialize()
            tools = (await session.list_tools()).tools
            assert {"search_turns", "read_turn", "read_span"} <= {tool.name for tool in tools}
            assert all(tool.annotations.read_only_hint for tool in tools)

            failed = await ask("search_turns", status="error")
            assert "No stock" in failed and "parcel" not in failed
            assert "In Lisbon." in await ask("search_turns", q="parcel")
            assert "do not fit" in await ask("search_turns", query="parcel")
            assert "track" in await ask("read_turn", turn_id="first")

            start = await ask("read_span", turn_id="first", span_id="track")
            assert len(start) < 17_000 and "offset 16000" in start
            assert "FIN" in await ask("read_span", turn_id="first", span_id="track", offset=96_000)
            assert (await session.call_tool("read_turn", {"turn_id": "third"})).is_error

    asyncio.run(talk())


def test_reading_needs_no_working_configuration(run, tmp_path):
    (tmp_path / "agent-steps.toml").write_text("[agents.helper")
    for args in [["traces"], ["show", "first"], ["export"]]:
        assert "Where is my parcel?" in run(*args).stdout


def test_variables_set_for_chat_and_import_do_not_filter(run):
    env = {"AGENT_STEPS_AGENT": "other", "AGENT_STEPS_PROJECT": "other", "AGENT_STEPS_FILTER_STATUS": "ok"}
    assert [turn["id"] for turn in json.loads(run("traces", "--json", env=env).stdout)["turns"]] == ["first"]
