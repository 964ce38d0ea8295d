"""A program as an agent: what it is given, how its turn ends, and how it is stopped."""

import json
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import pytest

from support import Call, wait_until
from support.agents import act, cancel, column, decide, only, refusal, steps
from support.providers import ANSWER, KEYS, Whole
from support.waiting import TIMEOUT

from .cases import each_api_alone
from .hosts import ASKS_ONCE, PYTHON, Program
from .programs.client import Chat
from .reading import QUESTION, ancestors, asks_for, break_at, printed, results, said, the_turn

NOTES_ENV = 'Path("env.json").write_text(json.dumps(dict(os.environ)) + "\\n")'
# It starts a child, notes both process ids, and stays.
LINGERS = """
    import subprocess, time
    child = subprocess.Popen(["sleep", "60"])
    Path("pids").write_text(f"{os.getpid()} {child.pid}\\n")
    chat().ask(message(), really)
    time.sleep(60)
"""


def noted(server, name):
    path = server.directory / name
    return wait_until(
        lambda: path.exists() and path.read_text().endswith("\n") and path.read_text(), f"the file {name}"
    )


def is_alive(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    except OSError:
        return False


def wait_until_gone(pids):
    wait_until(lambda: not any(map(is_alive, pids)), f"the processes {pids} to end")


def environment(server):
    """What the program was given. It goes through a file, since an answer would be masked."""
    assert server.send("Go")["status"] == "ok"
    return json.loads(noted(server, "env.json"))


@each_api_alone
def test_a_programs_calls_make_its_turn(install, server):
    program = install()
    turn = server.send(QUESTION)
    assert (turn["status"], turn["origin"], said(turn)) == ("ok", "program", (QUESTION, ANSWER))
    assert (turn["conversation_id"], turn["llm_calls"], turn["input_tokens"]) == (server.conversation, 2, 2000)
    assert results(server, turn) == [({"id": "123"}, {"order": "123", "run": 1})]
    assert (program.ran, column(server.turns(), "id")) == ([("lookup", {"id": "123"})], [turn["id"]])


def test_the_message_is_standard_input_and_the_trimmed_output_is_the_answer(install, server):
    install('print("\\n ", json.dumps(message()), "é \\n"); print("noise", file=sys.stderr)')
    text = "Two\nlines, $HOME and 订单"
    assert server.send(text)["final_text"] == f"{json.dumps(text)} é"


def test_a_long_message_and_much_output_block_nothing(install, server):
    install('print("e" * 500_000, file=sys.stderr); print("o" * 200_000)')
    turn = server.send("Never read " * 8000)
    assert (turn["status"], only(server, turn, "handler")["output"]) == ("ok", "o" * 200_000)


def test_the_conversation_so_far_is_in_a_file_that_is_gone_afterwards(install, server):
    install("""
        path = Path(os.environ["AGENT_STEPS_MESSAGES"])
        seen = [os.environ["AGENT_STEPS_CONVERSATION"], json.loads(path.read_text()), str(path), path.stat().st_mode]
        Path("seen.json").write_text(json.dumps(seen) + "\\n")
        print("Reply to", chat().ask(message()) and seen[1][-1]["content"])
    """)
    server.send("Elsewhere", "other")
    server.send("First", "mine")
    server.restart().send("Second", "mine")

    conversation, messages, path, mode = json.loads(noted(server, "seen.json"))
    expected = [("user", "First"), ("assistant", "Reply to First"), ("user", "Second")]
    assert (conversation, messages) == ("mine", [{"role": role, "content": text} for role, text in expected])
    assert (mode & 0o077, Path(path).exists()) == (0, False)


def test_it_runs_in_the_folder_of_the_configuration(cli, env, tmp_path):
    (tmp_path / "shop").mkdir()
    (tmp_path / "shop/agent-steps.toml").write_text('[agents.program]\ncommand = ["./agent.sh"]\n')
    (tmp_path / "shop/agent.sh").write_text("#!/bin/sh\npwd\n")
    (tmp_path / "shop/agent.sh").chmod(0o755)
    result = cli("chat", "--config", "shop/agent-steps.toml", "--content-only", "Go", env=env)
    assert (result.returncode, result.stdout.strip()) == (0, str(tmp_path / "shop"))


def test_it_inherits_model_keys_and_none_of_the_servers_own_settings(serve, wire):
    server = serve(AGENT_STEPS_TOKEN="full-token-0123456789", AGENT_STEPS_SECRET="s" * 64, SHOP="open")
    Program(server, wire, NOTES_ENV)
    env = environment(server)
    assert ({name: env[name] for name in KEYS}, env["SHOP"]) == (KEYS, "open")
    ours = sorted(name.removeprefix("AGENT_STEPS_") for name in env if name.startswith("AGENT_STEPS_"))
    assert ours == ["CONVERSATION", "MESSAGES", "PROXY"]


def test_it_reaches_the_model_on_a_server_with_a_token(serve, wire):
    server = serve(AGENT_STEPS_TOKEN="full-token-0123456789")
    Program(server, wire, ASKS_ONCE)
    assert server.send(QUESTION)["final_text"] == ANSWER


def test_a_command_tool_gets_no_keys_and_no_proxy(serve, upstream):
    command = json.dumps([*PYTHON, "-c", f"import json, os; from pathlib import Path; {NOTES_ENV}"])
    server = serve(f'[agents.a]\nmodel = "openai:gpt-4o"\ntools = ["lookup"]\n[tools.lookup]\ncommand = {command}')
    assert not [name for name in environment(server) if name in KEYS or name.startswith("AGENT_STEPS_")]


def test_its_address_is_closed_once_the_turn_has_ended(install, server, upstream):
    install(NOTES_ENV)
    env = environment(server)
    with suppress(ConnectionError):
        assert Chat(env=env).say(QUESTION).error
    assert upstream.exchanges == []


def test_a_base_url_in_its_own_env_is_its_upstream(install, server, upstream, elsewhere, wire):
    env = {**wire.env, "OPENAI_API_BASE": f"{elsewhere.url}/v1"}
    table = "".join(f"env.{name} = {json.dumps(value)}\n" for name, value in env.items())
    install().configure(f"command = {json.dumps([*PYTHON, 'agent.py'])}\n{table}")
    assert server.send(QUESTION)["llm_calls"] == 2
    assert (len(elsewhere.requests), upstream.exchanges) == (2, [])


def test_every_call_belongs_to_the_one_turn_and_the_answer_is_the_output(install, server):
    install("""
        for text in ("One", "Two"):
            chat(system=text, headers={"X-Agent-Steps-Conversation": text}).ask(text)
        print("My own words")
    """)
    server.send("Go")
    turn = the_turn(server, "ok")
    assert (said(turn), turn["llm_calls"], turn["conversation_id"]) == (("Go", "My own words"), 4, server.conversation)


def test_a_new_history_within_the_one_open_tool_is_a_sub_agent(install, server):
    install('print(chat().ask(message(), lambda _: chat(system="You research.", tools=()).ask("Find it")))')
    turn = server.send(QUESTION)
    [tool], [member] = steps(turn, "tool"), steps(turn, "agent")
    assert (member["role"], member["parent_id"]) == ("member", tool["id"])
    assert [member["id"] in ancestors(turn, call) for call in steps(turn, "llm")] == [False, True, False]


def test_turns_that_run_at_once_keep_their_own_calls(install, server):
    install()
    with ThreadPoolExecutor(4) as pool:
        found = list(pool.map(lambda name: server.send(QUESTION, name), "abcd"))
    assert [(turn["status"], turn["llm_calls"], len(steps(turn, "tool"))) for turn in found] == [("ok", 2, 1)] * 4


def test_a_failing_exit_fails_the_turn_with_the_end_of_standard_error(install, server):
    install('chat().ask(message()); print("early\\n" * 5000, file=sys.stderr); raise KeyError("the last straw")')
    turn = server.send(QUESTION)
    error = only(server, turn, "handler")["error"]
    assert (turn["status"], turn["llm_calls"]) == ("error", 2)
    assert ("the last straw" in turn["error"], len(error) < 10_000) == (True, True)


@pytest.mark.parametrize(("code", "told"), [("sys.exit(3)", "3"), ("os.kill(os.getpid(), 9)", "signal")])
def test_a_silent_failure_says_how_the_program_ended(install, server, code, told):
    install(code)
    turn = server.send("Go")
    assert (turn["status"], told in turn["error"]) == ("error", True)


def test_a_program_that_is_not_there_is_named(install, server):
    install().configure('command = ["no-such-program"]')
    turn = server.send("Go")
    assert (turn["status"], "no-such-program" in turn["error"]) == ("error", True)


def test_the_exit_code_decides_the_turn_whatever_became_of_the_calls(install, server, upstream):
    upstream.script(Whole({"error": {"message": "Busy."}}, 503))
    install('chat().say("One"); chat().say("Two"); print("Fine")')
    turn = server.send("Go")
    assert (turn["status"], turn["final_text"]) == ("ok", "Fine")
    assert column(steps(turn, "llm"), "status") == ["error", "ok"]
    assert column(steps(turn, "tool"), "status") == ["incomplete"]


def test_a_child_that_keeps_the_output_open_does_not_keep_the_turn_open(install, server):
    install('import subprocess; subprocess.Popen(["sleep", "15"]); print("Done")')
    turn = server.wait_for_turn(server.send("Go", wait=False)["id"], timeout=10)
    assert (turn["status"], turn["final_text"]) == ("ok", "Done")


def test_stopping_ends_the_program_its_children_and_its_model_call(install, server, upstream):
    program, hold = install(LINGERS), upstream.hold_next()
    turn = server.send(QUESTION, wait=False)
    hold.wait()
    refusal(server.http.post(f"/api/v1/conversations/{server.conversation}/messages", json={"text": "Too soon"}), 409)

    turn = cancel(server, turn)
    assert set(column(turn["spans"], "status")) == {"cancelled"}
    assert upstream.exchanges[0].hung_up.wait(TIMEOUT)
    wait_until_gone(noted(server, "pids").split())
    program.write(ASKS_ONCE)
    assert server.send(QUESTION)["status"] == "ok"


def test_the_time_limit_ends_the_program_and_is_named(install, server):
    install(LINGERS, "max_seconds = 5")  # Python's start counts, and it must get as far as noting the ids.
    turn = server.send(QUESTION)
    assert (turn["status"], "max_seconds" in turn["error"]) == ("error", True)
    wait_until_gone(noted(server, "pids").split())


def test_time_spent_paused_does_not_count(install, server):
    install()
    server.send(QUESTION)  # A server's first model call is slow, so it is made with no limit.
    install(settings="max_seconds = 5")
    card = only(server, server.send(QUESTION, step_mode=True), "tool")
    time.sleep(5.2)
    assert decide(server, card)["status"] == "ok"


def test_step_mode_holds_each_call_and_only_chosen_ones_run(install, server, upstream):
    upstream.script(*[asks_for(Call("lookup", {"id": id})) for id in "1234"])
    program = install()
    turn = server.send(QUESTION, step_mode=True)
    for choice in ({}, {"input": {"id": "9"}}, {"decision": "reject"}, {"decision": "answer", "output": "By hand"}):
        assert turn["status"] == "paused"
        turn = decide(server, steps(turn, "tool")[-1], **choice)
    assert (turn["status"], turn["final_text"]) == ("ok", ANSWER)
    assert program.ran == [("lookup", {"id": "1"}), ("lookup", {"id": "9"})]
    assert "By hand" in upstream.requests[-1].results[0]


def test_stopping_a_paused_turn_ends_the_program_and_runs_no_tool(install, server):
    break_at(server, "lookup")
    program = install(LINGERS)
    turn = cancel(server, server.send(QUESTION))
    wait_until_gone(noted(server, "pids").split())
    refusal(act(server, only(server, turn, "tool"), "decision", decision="approve"), 409)
    assert (turn["status"], program.ran) == ("cancelled", [])


@pytest.mark.parametrize("kill", [False, True], ids=["stopped", "killed"])
def test_a_restart_while_paused_ends_the_program_runs_no_tool_and_frees_the_conversation(install, server, kill):
    program = install(f'Path("pids").write_text(f"{{os.getpid()}}\\n"); {ASKS_ONCE}')
    card = only(server, server.send(QUESTION, step_mode=True), "tool")
    server.restart(kill=kill)
    wait_until_gone(noted(server, "pids").split())
    assert server.wait_for_turn(card["turn_id"])["status"] != "ok"
    refusal(act(server, card, "decision", decision="approve"), 409)
    assert (program.ran, server.send(QUESTION)["status"]) == ([], "ok")


def test_chat_runs_it_with_no_server(install, server, cli, env):
    install()
    server.stop()
    output = printed(cli("chat", "--config", server.config_path, QUESTION, env=env), 0)
    assert ("lookup" in output, ANSWER in output) == (True, True)


def test_it_is_listed_with_its_description_and_prompts(install, server):
    install(settings='description = "Finds orders."\nprompts = ["Where is it?"]')
    [agent] = server.get("/api/v1/agents")["agents"]
    assert (agent["name"], agent["description"], agent["prompts"]) == ("program", "Finds orders.", ["Where is it?"])


AGENT = '[agents.a]\ncommand = ["cat"]\n'
BROKEN = {
    "empty": ("[agents.a]\ncommand = []\n", "command"),
    "text": ('[agents.a]\ncommand = "python3 agent.py"\n', "expected a sequence"),
    "model": (AGENT + 'model = "demo"\n', "model"),
    "instructions": (AGENT + 'instructions = "Be brief."\n', "instructions"),
    "tools": (AGENT + 'tools = ["t"]\n[tools.t]\ncommand = ["cat"]\n', "tools"),
    "remote": (AGENT + 'ag_ui = "CLOSED_URL"\n', "command"),
    "headers": (AGENT + 'headers = { A = "b" }\n', "headers"),
    "limit": (AGENT + "max_iterations = 3\n", "max_"),
    "variable": (AGENT + 'env = { KEY = "${NOT_THERE}" }\n', "NOT_THERE is not set"),
    "env with no command": ('[agents.a]\nmodel = "demo"\nenv = { A = "b" }\n', "env"),
    "member": (AGENT + '[teams.t]\nmodel = "demo"\nmembers = ["a"]\n', "member"),
}


def test_a_broken_table_gets_its_line_and_cause(server, closed_url):
    for name, (text, cause) in BROKEN.items():
        server.config_path.write_text(text.replace("CLOSED_URL", closed_url))
        error = server.get("/api/v1/agents")["config_error"] or ""
        assert (", line " in error, cause in error) == (True, True), f"{name}: {error!r}"
