"""What a coding assistant can find out over MCP."""

import re
from contextlib import asynccontextmanager, closing

import pytest
from anyio.from_thread import start_blocking_portal
from mcp import ClientSession, StdioServerParameters, stdio_client

from finding.turns import llm, plant, tool, turn
from support import Server
from support.process import clean_env
from support.server import binary
from support.traces import at


def refund(n):
    """Release 2 gives amounts in cents, and is slower."""
    release, amount, output = ("2", 8450, {"error": "over the limit"}) if n >= 20 else ("1", 84.5, {"refunded": True})
    steps = [llm("call", cost_usd=0.01), tool("refund", output, input={"amount": amount})]
    labels = {"project": "shop", "release": release, "user_id": f"u{n % 3}", "metadata": {"plan": "pro"}}
    return turn(f"refund/{n}", *steps, start=60 * n, seconds=int(release) ** 3, **labels)


@pytest.fixture(scope="module")
def shop(tmp_path_factory):
    with closing(Server(tmp_path_factory.mktemp("shop"))) as server:
        plant(server.start(), *map(refund, range(32)))
        yield server


@asynccontextmanager
async def connect(server, *args):
    args = ["mcp", "--url", server.url, *args]
    command = StdioServerParameters(command=str(binary()), args=args, env=clean_env(server.directory))
    async with stdio_client(command) as streams, ClientSession(*streams) as session:
        await session.initialize()
        yield session


@pytest.fixture(scope="module")
def portal():
    with start_blocking_portal() as portal:
        yield portal


@pytest.fixture(scope="module")
def ask(shop, portal):
    def ask(tool, /, *, fails=False, **arguments):
        result = portal.call(session.call_tool, tool, arguments)
        assert bool(result.is_error) == fails, result.content[0].text
        return result.content[0].text

    with portal.wrap_async_context_manager(connect(shop, "--allow-scores")) as session:
        yield ask


def test_a_search_gives_labels_flags_the_total_and_a_cursor(ask):
    first = ask("search_turns", tool="refund", filters="input.amount=>1000")
    assert all(part in first for part in ["release=2", "meta.plan=pro", "error_in_result [span refund]", "12 turns"])
    rest = ask("search_turns", tool="refund", filters="input.amount=>1000", cursor=first.split()[-1])
    assert sorted(re.findall(r"refund/(\d+)", first + rest)) == [str(n) for n in range(20, 32)]
    assert ask("search_turns", release="3") == "No turn matches."


def test_turns_are_counted_in_all_and_by_a_label(ask):
    whole, old, new = ask("count_turns", group_by="release").splitlines()
    assert whole.startswith("32 turns, 0 failed, 12 flagged, 3 users, $0.32")
    assert old.startswith("1: 20 turns, 0 failed, 0 flagged") and new.startswith("2: 12 turns, 0 failed, 12 flagged")
    assert "meta.KEY" in ask("count_turns", group_by="colour", fails=True)


@pytest.mark.parametrize("scope", [{}, {"project": "shop", "from": at(60)}], ids=["all", "narrowed"])
def test_each_problem_comes_with_the_filters_that_count_its_turns(ask, scope):
    answer = ask("list_problems", **scope)
    assert "flag: refund: error in the result" in answer and "jump: Latency in shop" in answer
    assert answer.count("first in release 2, 3 users") == 2
    counts = [ask("count_turns", filters=filters, **scope) for filters in re.findall("filters: (.*)", answer)]
    assert [count.partition(",")[0] for count in counts] == ["12 turns", "12 turns"]


def test_two_groups_or_periods_are_set_side_by_side(ask):
    groups = ask("compare_groups", first="release=1", second="release=2")
    assert "Turns: 20 | 12" in groups and "refund: error in the result: 0 (0%) | 12 (100%)" in groups
    split = "2026-03-01T12:20:00Z"
    assert ask("compare_groups", first=f"to={split}", second=f"from={split}") == groups


def test_a_pasted_link_stands_for_filters_a_turn_a_step_or_a_comparison(ask):
    # Nothing answers at this address: a link is read, never fetched.
    traces = "http://steps.invalid/traces"
    assert ask("count_turns", link=f"{traces}?release=2&input.amount=%3E1000&view=waterfall").startswith("12 turns")
    assert ask("count_turns", link="/insights?range=1h&group_by=user").startswith("0 turns")
    assert "refund/21" in ask("read_turn", turn_id=f"{traces}?release=2&turn=refund%2F21#steps")
    assert "over the limit" in ask("read_span", turn_id=f"{traces}?turn=refund%2F21&span=refund")
    compared = ask("compare_turns", turn_id=f"{traces}?turn=refund%2F1&compare=refund%2F21")
    assert compared == ask("compare_turns", turn_id="refund/1", other_turn_id="refund/21")
    assert "First divergence: tool refund" in compared and "8450" in compared
    assert "search_turns" in ask("read_turn", turn_id=f"{traces}?release=2", fails=True)


def test_a_misnamed_argument_or_filter_is_an_error_that_names_it(ask):
    for name in ["search_turns", "count_turns", "list_problems"]:
        for arguments in [{"relase": "2"}, {"filters": "relase=2"}, {"link": "/traces?relase=2"}]:
            assert "relase" in ask(name, fails=True, **arguments)
    assert "relase" in ask("compare_groups", first="release=1", second="relase=2", fails=True)
    assert "other_turn_id" in ask("compare_turns", turn_id="refund/1", fails=True)
    assert "no_answer" in ask("search_turns", flag="odd", fails=True)


def test_scores_are_written_only_where_that_was_allowed(ask, shop, portal):
    with portal.wrap_async_context_manager(connect(shop)) as session:
        tools = portal.call(session.list_tools).tools
        assert all(it.annotations.read_only_hint for it in tools) and "score_turn" not in [it.name for it in tools]
        with pytest.raises(Exception, match="no tool named score_turn"):
            portal.call(session.call_tool, "score_turn", {"turn_id": "refund/2", "name": "note"})
    ask("score_turn", turn_id="/?turn=refund%2F2", name="note", comment="Looks right")
    assert [(it["comment"], it["author"]) for it in shop.turn("refund/2")["scores"]] == [("Looks right", "assistant")]
    ask("score_turn", turn_id="mistyped", name="note", comment="Lost", fails=True)
