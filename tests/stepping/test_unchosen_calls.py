"""Nothing runs that nobody chose."""

import os
import signal

import pytest

from support import Call, Hold, Reply, call, wait_until
from support.agents import decide, fork, only, steps
from support.operating import connect

from .interference import Export, missing_table, refused_journal_rows

# How long a tool that must not start is given to do so.
CHANCE = 1.0


@pytest.fixture
def exported(serve, model):
    """A turn that made one approved refund, and waits before another."""
    model.script(call("refund", id="1"), call("refund", id="2"))
    model.respond(lambda _: "Done.")
    source = serve()
    turn = decide(source, only(source, source.send("Go"), "tool"))
    return Export(source, turn["id"])


def imported(server, export):
    assert server.post("/api/v1/import", export.file)["turns"] == 1
    return server.turn(export.record["turn"]["id"])


def refunded(tools):
    return [arguments["id"] for _, arguments in tools.runs]


def test_a_fork_inherits_step_mode_unless_it_is_turned_off(serve, model, tools):
    model.script(call("lookup", id="1"), "Done.", call("track", id="1"), call("track", id="2"), "Done.")
    server = serve()
    card = only(server, server.send("Go", step_mode=True), "tool")
    decide(server, card)

    assert (fork(server, card, output="Lost")["status"], len(tools.runs)) == ("paused", 1)
    assert fork(server, card, output="Lost", step_mode=False)["status"] == "ok"
    assert tools.runs[1:] == [("track", {"id": "2"})]


def test_an_import_that_claims_to_be_approved_and_running_runs_nothing(exported, serve, tools):
    exported.forge_approvals_and_unpause()
    server = serve()
    turn = server.wait_for_turn(imported(server, exported)["id"])
    assert (refunded(tools), turn["status"]) == (["1"], "incomplete")


def test_an_approval_in_a_file_does_not_overrule_a_rejection_here(exported, serve, tools):
    exported.forge_approvals()
    server = serve()
    turn = decide(server, steps(imported(server, exported), "tool")[-1], "reject")
    assert (refunded(tools), turn["status"]) == (["1"], "ok")


@pytest.mark.parametrize("tamper", [Export.change_the_journals_arguments, Export.change_the_cards_arguments])
def test_an_imported_call_that_differs_from_its_card_does_not_run(exported, serve, tools, tamper):
    tamper(exported)
    server = serve()
    turn = decide(server, steps(imported(server, exported), "tool")[-1])
    assert refunded(tools) == ["1"]
    assert steps(turn, "tool")[-1]["status"] == "error"


def test_an_imported_call_whose_result_was_removed_does_not_run_on_its_old_approval(exported, serve, tools):
    exported.forget_finished_calls()
    server = serve()
    decide(server, steps(imported(server, exported), "tool")[-1], "reject")
    assert refunded(tools) == ["1"]


def test_an_imported_fork_whose_reused_result_was_removed_does_not_hang(serve, model, tools):
    model.script(call("refund", id="1"), "Done.", call("refund", id="2"))
    model.respond(lambda _: "Done.")
    source, server = serve(), serve()
    turn = decide(source, only(source, source.send("Go"), "tool"))
    export = Export(source, fork(source, steps(turn, "llm")[-1])["id"])
    export.forget_finished_calls()

    turn = decide(server, steps(imported(server, export), "tool")[-1], "reject", wait=False)
    server.wait_for_turn(turn["id"], "paused", "ok", "error", "incomplete")
    assert refunded(tools) == ["1"]


def test_an_untouched_import_can_be_approved(exported, serve, tools):
    server = serve()
    turn = decide(server, steps(imported(server, exported), "tool")[-1])
    assert (refunded(tools), turn["final_text"]) == (["1", "2"], "Done.")


def freeze_between_transactions(server):
    """A replica frozen within a transaction would hold up the other's writes."""
    query = "SELECT 1 FROM pg_stat_activity WHERE datname = current_database() AND backend_xid IS NOT NULL"

    def frozen():
        os.kill(server.process.pid, signal.SIGSTOP)
        with connect(server) as db:
            if not db.execute(query).fetchall():
                return True
        os.kill(server.process.pid, signal.SIGCONT)
        return False

    wait_until(frozen, "the replica to be between transactions")


def test_a_replica_that_lost_its_lease_runs_no_more_tools(serve, model, tools, postgres_url):
    hold = Hold(after=0)
    model.script(Reply(calls=[Call("lookup", {"id": "1"})], hold=hold), call("track", id="1"), "Done.")
    frozen, other = serve(database=postgres_url), serve(database=postgres_url)
    turn = frozen.send("Go", wait=False)
    hold.wait()
    freeze_between_transactions(frozen)
    assert other.wait_for_turn(turn["id"], timeout=40)["status"] == "incomplete"

    hold.release()
    os.kill(frozen.process.pid, signal.SIGCONT)
    frozen.stop()  # It first lets its runs finish.
    assert (tools.runs, len(model.requests), other.turn(turn["id"])["status"]) == ([], 1, "incomplete")


def test_a_call_waits_while_breakpoints_cannot_be_read(serve, model, tools, database):
    reply, tool = Hold(after=0), tools.hold("lookup")
    model.script(Reply(calls=[Call("lookup", {"id": "1"})], hold=reply), "Done.")
    server = serve()
    server.http.put("/api/v1/breakpoints/lookup").raise_for_status()
    turn = server.send("Go", wait=False)
    reply.wait()
    with missing_table(server, "shared_values"):
        reply.release()
        assert not tool.reached.wait(CHANCE), "the tool ran"

    tool.release()
    turn = decide(server, only(server, server.wait_for_turn(turn["id"], "paused"), "tool"))
    assert (turn["status"], len(tools.runs)) == ("ok", 1)


def test_a_tool_does_not_start_until_its_start_is_stored(serve, model, tools, database):
    model.script(call("refund", id="1"), "Done.")
    server, tool = serve(), tools.hold("refund")
    paused = only(server, server.send("Go"), "tool")
    with refused_journal_rows(server, "%.started"):
        decide(server, paused, wait=False)
        assert not tool.reached.wait(CHANCE), "the tool ran, and after a crash would run again"
