"""Tools that are programs."""

import json
import subprocess
import sys

import pytest

from support import call, wait_until
from support.agents import PNG, cancel, only

# Starts a child of its own, and says who both are.
SLEEPER = ["sh", "-c", "sleep 100 & echo $$ $! > pids.tmp; mv pids.tmp pids; wait"]


@pytest.fixture
def serve_command(serve, model):
    def start(command, settings="", arguments=None, **options):
        model.script(call("run", **(arguments or {})), "Done.")
        return serve(f"[tools.run]\ncommand = {json.dumps(command)}\n{settings}", uses=["run"], **options)

    return start


def card(server):
    turn = server.send("Go")
    assert turn["status"] == "ok"
    return only(server, turn, "tool")


def pids(server):
    wait_until((server.directory / "pids").exists, "the tool to start")
    return (server.directory / "pids").read_text().split()


def have_ended(pids):
    states = subprocess.run(["ps", "-o", "stat=", "-p", ",".join(pids)], capture_output=True, text=True).stdout
    return all(state.startswith("Z") for state in states.split())


def test_arguments_arrive_as_json_on_stdin(serve_command):
    arguments = {"text": 'a "b"\n订单', "list": [1, None]}
    assert card(serve_command(["cat"], arguments=arguments))["output"] == arguments


def test_no_shell_reads_the_command(serve_command):
    assert card(serve_command(["echo", "$HOME; *"]))["output"] == "$HOME; *"


def test_output_of_digits_stays_text(serve_command):
    assert card(serve_command(["echo", "007"]))["output"] == "007"


def test_it_gets_its_env_but_not_the_servers_token(serve_command):
    command = ["sh", "-c", 'echo "$SHOP/$AGENT_STEPS_TOKEN"']
    server = serve_command(command, 'env = { SHOP = "lamps" }', env={"AGENT_STEPS_TOKEN": "t" * 32})
    assert card(server)["output"] == "lamps/"


def test_a_program_may_ignore_a_large_input(serve_command):
    assert card(serve_command(["echo", "fine"], arguments={"text": "x" * 300_000}))["output"] == "fine"


def test_an_image_on_stdout_is_recognised(serve_command):
    server = serve_command(["cat", "dot.png"])
    (server.directory / "dot.png").write_bytes(PNG)
    assert card(server)["images"][0]["mime_type"] == "image/png"


@pytest.mark.parametrize(
    ("command", "causes"),
    [
        (["sh", "-c", "echo Out of stock >&2; exit 3"], ["exit status: 3", "Out of stock"]),
        (["sh", "-c", "kill -9 $$"], ["SIGKILL"]),
        (["no-such-program"], ["Cannot start `no-such-program`"]),
    ],
    ids=["exit", "crash", "missing"],
)
def test_a_failure_is_on_the_card_and_told_to_the_model(serve_command, model, command, causes):
    error = card(serve_command(command))["error"]
    assert all(cause in error for cause in causes)
    assert error in model.requests[1].messages[-1]["content"]


@pytest.mark.parametrize(
    ("command", "reason"),
    [
        ([sys.executable, "-c", "import json; json.loads('<html>')"], "json.decoder.JSONDecodeError: Expecting value"),
        (["node", "-e", "null.total"], "TypeError: Cannot read properties of null"),
        (["sh", "-c", "seq 500 >&2; echo Out of stock >&2; exit 3"], "Out of stock"),
    ],
    ids=["python", "node", "log"],
)
def test_the_reason_for_a_crash_leads_its_card_and_names_its_cause(serve_command, command, reason):
    server = serve_command(command)
    assert card(server)["error_preview"].startswith(reason)
    [error] = server.get("/api/v1/insights")["errors"]
    assert error["name"].startswith(f"run: {reason}")


def test_endless_output_is_capped(serve_command, model):
    assert card(serve_command(["yes", "a line of endless output"]))["output"].endswith("cut at 16 MiB.]")
    assert len(model.requests[1].messages[-1]["content"]) < 51_000


def test_a_timeout_kills_the_program_and_its_children(serve_command):
    server = serve_command(SLEEPER, "timeout_seconds = 2")
    assert "timed out" in card(server)["error"]
    wait_until(lambda: have_ended(pids(server)), "the processes to end")


def test_stopping_the_turn_kills_the_program_and_its_children(serve_command):
    server = serve_command(SLEEPER)
    turn = server.send("Go", wait=False)
    assert not have_ended(pids(server))
    cancel(server, turn)
    wait_until(lambda: have_ended(pids(server)), "the processes to end")


def test_a_doubled_dollar_leaves_a_variable_to_the_program(serve_command):
    assert card(serve_command(["sh", "-c", "word=kept; printf $${word}-$${word}"]))["output"] == "kept-kept"


def test_a_program_ends_although_a_child_that_it_leaves_holds_its_standard_error(serve_command):
    server = serve_command(["sh", "-c", "(while [ ! -e done ]; do sleep 0.1; done) >/dev/null & printf started"])
    try:
        assert card(server)["output"] == "started"
    finally:
        (server.directory / "done").touch()
