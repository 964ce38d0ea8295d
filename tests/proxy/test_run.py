"""`agent-steps run` as a process: streams, signals, exit codes, variables and its dashboard."""

import json
import os
import pty
import re
import signal
import subprocess
from urllib.parse import urlsplit

import httpx
import pytest

from support import wait_until
from support.agents import column, steps
from support.process import clean_env
from support.providers import ANSWER, KEYS
from support.server import ADDRESS, binary

from .hosts import PYTHON, source, tool_runs
from .reading import QUESTION, said, the_turn, turns

SPELLINGS = {
    "openai": ["OPENAI_BASE_URL", "OPENAI_API_BASE"],
    "anthropic": ["ANTHROPIC_BASE_URL", "ANTHROPIC_API_URL", "ANTHROPIC_API_BASE"],
    "gemini": ["GOOGLE_GEMINI_BASE_URL", "GEMINI_BASE_URL", "GEMINI_API_BASE"],
}
SIGNALS = [signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGQUIT, signal.SIGUSR1, signal.SIGUSR2]
# It names each signal that it gets, and ends when its input does. Python would put off a handler whose signal came just
# before a blocking read, so the signals are read from a pipe.
NAMES_SIGNALS = f"""
import os, select, signal, sys
arrived, wakeup = os.pipe()
os.set_blocking(wakeup, False)
signal.set_wakeup_fd(wakeup)
for number in {[int(number) for number in SIGNALS]}:
    signal.signal(number, lambda *_: None)
print("ready", sys.stdin.isatty(), sys.stdout.isatty(), flush=True)
while arrived in select.select([arrived, sys.stdin], [], [])[0]:
    print(signal.Signals(os.read(arrived, 1)[0]).name, flush=True)
sys.exit(7)
"""


@pytest.fixture
def host():
    return "run"


@pytest.fixture
def run(start_run, server):
    return lambda *command, **variables: start_run("--url", server.url, "--", *command, **variables)


def own_words(run):
    return "\n".join(line for line in run.stderr.splitlines() if line.startswith("agent-steps: "))


def test_the_programs_turns_are_stored_by_the_time_it_has_ended(start_run, server, tmp_path):
    program = source("print(chat().ask(message(), really))")
    run = start_run("--port", str(server.port), "--project", "shop", "--", *PYTHON, "-c", program)
    assert (run.end(QUESTION.encode()), run.stdout.decode()) == (0, f"{ANSWER}\n")
    [turn] = server.turns()
    assert (turn["status"], turn["project"], said(turn)) == ("ok", "shop", (QUESTION, ANSWER))
    assert tool_runs(tmp_path) == [("lookup", {"id": "123"})]
    assert "no model call" not in run.stderr.lower()


def test_standard_streams_pass_byte_for_byte_and_our_words_go_to_standard_error(run):
    data = bytes(range(256)) * 1000
    started = run("sh", "-c", "cat; echo theirs >&2")
    assert (started.end(data), started.stdout) == (0, data)
    assert [line for line in started.stderr.splitlines() if not line.startswith("agent-steps: ")] == ["theirs"]


def test_arguments_reach_the_program_as_they_are(run):
    arguments = ["--help", "--port", "a b", "$HOME", "", "--", "é"]
    started = run(*PYTHON, "-c", "import json, sys; print(json.dumps(sys.argv[1:]))", *arguments)
    assert (started.end(), json.loads(started.stdout)) == (0, arguments)


@pytest.mark.parametrize(
    ("script", "code"), [("exit 0", 0), ("exit 3", 3), ("exit 255", 255), ("kill -TERM $$", 143), ("kill -9 $$", 137)]
)
def test_the_exit_code_is_the_programs(run, script, code):
    assert run("sh", "-c", script).end() == code


@pytest.mark.parametrize(("name", "code"), [("no-such-program", 127), ("./plain.txt", 126)])
def test_a_program_that_cannot_start_is_named_with_a_shells_exit_code(run, tmp_path, name, code):
    (tmp_path / "plain.txt").write_text("Not a program")
    started = run(name)
    assert (started.end(), started.stdout) == (code, b"")
    assert name in own_words(started)


def test_run_needs_a_command(start_run, server):
    run = start_run("--url", server.url)
    assert (run.end(), "Usage" in run.stderr) == (2, True)


def test_each_signal_reaches_the_program_once_and_the_program_decides_what_follows(run):
    started = run(*PYTHON, "-c", NAMES_SIGNALS)
    started.line()
    for number in SIGNALS:
        started.process.send_signal(number)
        assert started.line() == number.name
    assert (started.end(), started.stdout) == (7, b"")


def test_a_signal_in_the_programs_first_moment_is_passed_on(run):
    # Whether the program or `run` is the quicker is a matter of chance, so it is tried several times.
    script = 'trap "exit 7" TERM; kill -TERM $PPID; while kill -0 $PPID; do :; done'
    assert [run("sh", "-c", script).process.wait(20) for _ in range(10)] == [7] * 10


def test_under_nohup_the_program_ignores_a_hang_up(server, env, tmp_path):
    command = ["nohup", binary(), "run", "--url", server.url, "--", "sh", "-c", "kill -HUP $$ $PPID; exit 7"]
    assert subprocess.run(command, cwd=tmp_path, env=clean_env(tmp_path, env), capture_output=True).returncode == 7


def test_a_program_that_a_signal_ends_leaves_its_open_turn_incomplete(proxy, server):
    proxy.chat().say(QUESTION)
    proxy.run.process.terminate()
    assert proxy.run.process.wait(20) == 143
    assert column(server.turns(), "status") == ["incomplete"]


def test_the_program_has_the_terminal_and_gets_ctrl_c_once(server, env, tmp_path):
    keyboard, terminal = pty.openpty()
    # A new session's first terminal becomes its controlling one when it is opened.
    attach = f"import os, sys; os.open({os.ttyname(terminal)!r}, os.O_RDWR); os.execv(sys.argv[1], sys.argv[1:])"
    command = [*PYTHON, "-c", attach, binary(), "run", "--url", server.url, "--", *PYTHON, "-c", NAMES_SIGNALS]
    streams = {"stdin": terminal, "stdout": terminal, "stderr": subprocess.DEVNULL}
    screen = bytearray()

    def read_until(text):
        while text not in screen:
            screen.extend(os.read(keyboard, 1000))

    with subprocess.Popen(command, env=clean_env(tmp_path, env), start_new_session=True, **streams) as process:
        os.close(terminal)
        try:
            read_until(b"ready True True")
            os.write(keyboard, b"\x03")
            read_until(b"SIGINT")
            # This one passes through `run` after any second SIGINT would have.
            process.send_signal(signal.SIGUSR1)
            read_until(b"SIGUSR1")
            os.write(keyboard, b"\n")
            assert (process.wait(20), screen.count(b"SIGINT")) == (7, 1)
        finally:
            process.kill()
            os.close(keyboard)


def test_run_ends_with_its_program_although_a_child_of_that_keeps_a_call_open(run, upstream):
    hold = upstream.hold_next()
    program = source("""
        if os.fork() == 0:
            os.close(1)
            chat().say("Hello")
        else:
            message()
    """)
    started = run(*PYTHON, "-c", program)
    hold.wait()
    assert started.end() == 0


def test_every_spelling_of_a_base_url_points_at_the_proxy_and_the_rest_is_inherited(wrap, server):
    env = wrap("--url", server.url, SHOP="open").env
    assert re.fullmatch(r"http://127\.0\.0\.1:\d+/[\w-]{16,}", env["AGENT_STEPS_PROXY"])
    for provider, names in SPELLINGS.items():
        assert {env[name] for name in names} == {f"{env['AGENT_STEPS_PROXY']}/proxy/{provider}"}
    assert (env["AGENT_STEPS_URL"].rstrip("/"), env["SHOP"]) == (server.url, "open")
    assert {name: env[name] for name in KEYS} == KEYS


@pytest.mark.parametrize("at", [1, -1], ids=["second", "last"])
def test_any_spelling_that_was_set_before_is_the_upstream(wrap, server, upstream, elsewhere, at):
    variables = {names[0]: None for names in SPELLINGS.values()}
    variables |= {names[at]: elsewhere.env[names[0]] + "/" for names in SPELLINGS.values()}
    proxy = wrap("--url", server.url, **variables)
    assert [proxy.chat(api=api).ask(QUESTION) for api in ("chat", "anthropic", "gemini")] == [ANSWER] * 3
    assert (len(elsewhere.requests), upstream.exchanges) == (6, [])


def test_of_two_spellings_the_first_is_the_upstream(wrap, server, elsewhere):
    assert wrap("--url", server.url, OPENAI_API_BASE=f"{elsewhere.url}/v1").chat().ask(QUESTION) == ANSWER
    assert elsewhere.exchanges == []


def test_the_program_is_told_to_reach_us_without_its_http_proxy(wrap, server, elsewhere):
    proxy = wrap("--url", server.url, HTTP_PROXY=elsewhere.url, NO_PROXY="shop.invalid")
    assert {"shop.invalid", "127.0.0.1"} <= set(proxy.env["NO_PROXY"].split(","))
    assert proxy.chat().ask(QUESTION) == the_turn(server)["final_text"]
    assert elsewhere.exchanges == []


def test_run_within_run_records_a_turn_that_works(run, server):
    program = source("print(chat().ask(message()))")
    started = run(binary(), "run", "--url", server.url, "--", *PYTHON, "-c", program)
    assert (started.end(QUESTION.encode()), started.stdout.decode()) == (0, f"{ANSWER}\n")
    assert {said(turn) for turn in server.turns()} == {(QUESTION, ANSWER)}


def test_a_program_that_called_no_model_gets_advice(run, server):
    started = run("true")
    assert (started.end(), started.stdout, server.turns()) == (0, b"", [])
    assert "OPENAI_BASE_URL" in own_words(started)


def test_the_server_on_the_data_directory_is_found(wrap, server):
    proxy = wrap("--data-dir", server.data_dir, AGENT_STEPS_PORT="0")
    assert proxy.chat().ask(QUESTION) == the_turn(server)["final_text"]


def test_with_no_server_it_serves_the_dashboard_while_the_program_lasts(wrap, cli, tmp_path):
    proxy = wrap("--port", "0", "--data-dir", tmp_path / "data", "--step")
    url = proxy.env["AGENT_STEPS_URL"].rstrip("/")
    assert ADDRESS.search(own_words(proxy.run) + "\n")[1] == str(urlsplit(url).port)

    chat = proxy.chat().add(QUESTION)
    response = chat.open()
    with httpx.Client(base_url=f"{url}/api/v1", trust_env=False) as api:
        [turn] = wait_until(lambda: api.get("/turns?status=paused").json()["turns"], "the pause")
        [card] = steps(api.get(f"/turns/{turn['id']}").json(), "tool")
        api.post(f"/turns/{turn['id']}/spans/{card['id']}/decision", json={"decision": "approve"}).raise_for_status()
        assert chat.finish(chat.read(response)) == ANSWER
        assert (proxy.run.end(), proxy.run.stdout) == (0, b"")
        with pytest.raises(httpx.TransportError):
            api.get("/turns")

    [stored] = json.loads(cli("traces", "--json", "--data-dir", "data").stdout)["turns"]
    assert (stored["status"], said(stored)) == ("ok", (QUESTION, ANSWER))


def test_a_signal_that_the_program_survives_leaves_its_own_dashboard_up(start_run, tmp_path):
    run = start_run("--port", "0", "--data-dir", tmp_path / "data", "--", *PYTHON, "-c", NAMES_SIGNALS)
    run.line()
    for number in (signal.SIGINT, signal.SIGTERM):
        run.process.send_signal(number)
        assert run.line() == number.name
    port = ADDRESS.search(run.stderr)[1]
    assert httpx.get(f"http://127.0.0.1:{port}/healthz", trust_env=False).status_code == 200
    assert run.end() == 7


def test_a_dashboard_that_was_never_there_does_not_stop_the_program(wrap, closed_url):
    proxy = wrap("--url", closed_url)
    assert (proxy.chat().ask(QUESTION), proxy.run.end()) == (ANSWER, 0)
    assert "not stored" in own_words(proxy.run)


def test_a_frozen_dashboard_holds_up_no_call_and_run_says_what_it_could_not_store(proxy, server):
    os.kill(server.process.pid, signal.SIGSTOP)
    assert {proxy.chat(stream=True).ask(f"Question {number}") for number in range(30)} == {ANSWER}
    assert proxy.run.end() == 0
    assert "not stored" in own_words(proxy.run)


def test_what_happened_while_the_dashboard_was_down_is_stored_once_it_is_back(proxy, server):
    chat = proxy.chat()
    heard = chat.say("First")
    server.kill()
    chat.finish(heard)
    chat.ask("Second")
    server.start()
    assert column(turns(server, 2, "ok"), "llm_calls") == [2, 2]


def test_a_dashboard_that_refuses_the_token_does_not_stop_the_program(serve, wrap):
    server = serve(AGENT_STEPS_TOKEN="full-token-0123456789")
    proxy = wrap("--url", server.url)
    assert (proxy.chat().ask(QUESTION), proxy.run.end()) == (ANSWER, 0)
    assert "AGENT_STEPS_TOKEN" in own_words(proxy.run)
