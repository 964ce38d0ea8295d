"""What runs is what was shown and decided, and it runs once."""

import shutil
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from agent_steps import approval
from support import call, wait_until
from support.agents import act, cancel, decide, fork, only, steps
from support.operating import PAYING_AGENT, approve, connect, payments, root
from support.process import ROOT, Process, clean_env
from support.traces import pick, wait_for_span

WAITING_PROGRAM = """
import sys
from agent_steps import approval

approval(url=sys.argv[1])(lambda amount: amount)(500)
"""


@pytest.mark.parametrize("edit", [{"password": "new-password"}, {"to": "me@shop.example"}], ids=["password", "pattern"])
def test_an_edit_that_would_be_masked_on_its_way_to_a_waiting_program_is_refused(start_server, edit):
    server = start_server(r"redact = ['\w+@shop\.example']")

    @approval(url=server.url, timeout=10)
    def send(to: str, password: str) -> list[str]:
        return [to, password]

    with ThreadPoolExecutor() as pool:
        result = pool.submit(send, "ceo@shop.example", "old-password")
        paused = wait_for_span(server, "tool", "paused")
        shown = server.span(paused["turn_id"], paused["id"])["input"]
        edited = act(server, paused, "decision", wait=False, decision="approve", input=shown | edit)
        assert edited.status_code == 400, f"the function ran with {result.result()}"
        assert act(server, paused, "decision", wait=False, decision="approve").is_success
        assert result.result() == ["ceo@shop.example", "old-password"]


def test_a_sender_cannot_change_a_paused_call(start_server):
    ingest_token = "ingest-0123456789abcdef"
    server = start_server(env={"AGENT_STEPS_TOKEN": "full-0123456789abcdef", "AGENT_STEPS_INGEST_TOKEN": ingest_token})
    server.post_spans(root(kind="tool", name="refund", status="paused", input={"amount": 500}))
    change = {"turn_id": "t1", "id": "root", "name": "lookup", "input": {"amount": 5}}
    server.anonymous.post(
        "/api/v1/spans", json={"spans": [change]}, headers={"Authorization": f"Bearer {ingest_token}"}
    )
    assert pick(server.span("t1", "root"), "status", "name", "input") == ("paused", "refund", {"amount": 500})


def test_a_call_whose_program_was_killed_goes_stale_and_can_only_be_stopped(server, tmp_path):
    env = clean_env(tmp_path, {"PYTHONPATH": str(ROOT / "python/src")})
    program = Process([sys.executable, "-c", WAITING_PROGRAM, server.url], tmp_path, env, tmp_path / "program.log")
    try:
        # The server expects to hear from a paused program only once it has noted a poll.
        with connect(server) as db:
            program.wait_ready(lambda: db.execute("SELECT 1 FROM turns WHERE silent_at IS NOT NULL").fetchall())
        paused = wait_for_span(server, "tool", "paused")
    finally:
        program.kill()

    wait_until(lambda: server.turn(paused["turn_id"])["stale"], "the turn to go stale")
    assert act(server, paused, "decision", wait=False, decision="approve").status_code == 409
    assert cancel(server, {"id": paused["turn_id"]})["status"] == "cancelled"


def test_a_breakpoint_set_for_one_conversation_holds_up_no_other(serve, model):
    model.respond(lambda request: "Done." if request.messages[-1]["role"] == "tool" else call("lookup", id="1"))
    server = serve('[triggers.t]\nevent = "e"\nagent = "helper"')
    server.http.put("/api/v1/breakpoints/lookup", params={"conversation": "mine"}).raise_for_status()
    server.restart()
    [triggered] = server.post("/api/v1/triggers", {"type": "e", "payload": {}}, wait=True)["turns"]
    turns = [server.send("Go", "mine"), server.send("Go", "theirs"), triggered]
    assert [turn["status"] for turn in turns] == ["paused", "ok", "ok"]

    server.http.put("/api/v1/breakpoints/lookup").raise_for_status()
    assert server.send("Again", "theirs")["status"] == "paused"


@pytest.mark.parametrize(("decision", "payments_made"), [("answer", 1), ("approve", 2)])
def test_a_fork_asks_before_it_repeats_a_call_that_already_ran(serve, model, tools, decision, payments_made):
    tools.answers["pay"] = lambda _: f"Payment {len(tools.runs)}"
    model.script(call("pay", id="1"), "Paid.", call("pay", id="1"), "Paid, gladly.")
    server = serve(tools.table("pay"), uses=["pay"])
    forked = fork(server, steps(server.send("Pay"), "handler")[0], instructions="Be glad.")
    assert (forked["status"], len(tools.runs)) == ("paused", 1)

    paused = only(server, forked, "tool")
    assert paused["pause"]["reusable"]
    assert (decide(server, paused, decision)["status"], len(tools.runs)) == ("ok", payments_made)
    assert model.requests[-1].messages[-1]["content"].startswith(f"Payment {payments_made}")


@pytest.mark.skipif(not shutil.which("strace"), reason="strace is not installed")
def test_an_approval_is_on_the_disk_before_its_tool_starts(start_server, model):
    model.script(call("pay", amount=5), "Paid.")
    server = start_server(PAYING_AGENT)
    server.stop()
    calls = server.directory / "system-calls"
    server.launcher = ["strace", "-f", "--seccomp-bpf", "-y", "-o", str(calls), "-e", "trace=fsync,fdatasync,execve"]
    paused = server.start().send("Pay")
    before = len(calls.read_text())
    approve(server, paused["id"])
    assert payments(server) == [{"amount": 5}]

    until_the_tool, started, _ = calls.read_text()[before:].partition("execve(")
    assert started and "agent-steps.db-wal" in until_the_tool
