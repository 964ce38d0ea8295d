"""agent-steps.toml: errors that help, edits that apply at once, and `init`."""

import json

import pytest

from support import Hold, call, say, wait_until
from support.agents import only, refusal, steps

AGENT = '[agents.a]\nmodel = "demo"\n'
TOOL = '[tools.lookup]\ncommand = ["cat"]\n'
BROKEN = {
    "syntax": (AGENT + "instructions = oops\n", 3, "quoted"),
    "table": ("[agent.a]\n", 1, "did you mean `agents`"),
    "key": (AGENT + 'instrutions = "x"\n', 3, "did you mean `instructions`"),
    "type": (AGENT + 'tools = "lookup"\n', 3, "expected a sequence"),
    "tool": (AGENT + 'tools = ["lokup"]\n' + TOOL, 3, "did you mean `lookup`"),
    "model": ('[agents.a]\nmodel = "gpt-4o"\n', 2, "write openai:NAME"),
    "no model": ("[agents.a]\n", 1, "needs a `model`"),
    "limit": (AGENT + "max_iterations = 0\n", 3, "more than 0"),
    "not a number": (AGENT + "max_seconds = nan\n", 3, "more than 0"),
    "knowledge": (AGENT + 'knowledge = "missing"\n', 3, "does not exist"),
    "default": ('default_agent = "b"\n' + AGENT, 1, "did you mean `a`"),
    "member": (AGENT + '[teams.t]\nmodel = "demo"\nmembers = ["b"]\n', 5, "did you mean `a`"),
    "no members": ('[teams.t]\nmodel = "demo"\n', 1, "needs `members`"),
    "trigger": (AGENT + '[triggers.t]\nevent = "e"\nagent = "b"\n', 5, "did you mean `a`"),
    "no backend": ("[tools.t]\n", 1, "exactly one of"),
    "two backends": (TOOL + 'http = "http://127.0.0.1/"\n', 1, "exactly one of"),
    "url": ('[tools.t]\nhttp = "localhost:80"\n', 2, "http://"),
    "schema": (TOOL + 'parameters = { type = "objekt" }\n', 3, "not a JSON Schema"),
    "secret": (TOOL + 'env = { KEY = "${NOT_THERE}" }\n', 3, "NOT_THERE is not set"),
    "tool name": ('[tools."look up"]\ncommand = ["cat"]\n', 1, "letters, digits"),
    "built-in name": ('[tools.think]\ncommand = ["cat"]\n', 1, "built-in"),
    "price": ("[prices.m]\ninput = -1\noutput = 1\n", 1, "0 or more"),
    "no name": ('[agents.""]\nmodel = "demo"\n', 1, "needs a name"),
    "member twice": (AGENT + '[teams.t]\nmodel = "demo"\nmembers = ["a", "a"]\n', 5, "twice"),
    "agent headers": (AGENT + 'headers = { A = "b" }\n', 3, "for a remote agent"),
    "command headers": (TOOL + 'headers = { A = "b" }\n', 1, "give a command `env`"),
    "url env": ('[tools.t]\nhttp = "http://127.0.0.1/"\nenv = { A = "b" }\n', 1, "give a URL `headers`"),
    "mcp state": ('[tools.t]\nmcp_command = ["cat"]\nstate = true\n', 1, "no `state`"),
    "no object": (TOOL + 'parameters = { type = "string" }\n', 3, "must describe an object"),
    "demo tool": ('[tools.t]\ndemo = "lookup_order"\n', 2, "unknown field `demo`"),
    "no instructions file": (AGENT + 'instructions_file = "gone.md"\n', 3, "gone.md"),
    "two instructions": (AGENT + 'instructions = "x"\ninstructions_file = "x.md"\n', 4, "not both"),
    "scope": (AGENT + 'state = true\nwritable_scopes = ["users"]\n', 4, "did you mean `user`"),
    "scope with no state": (AGENT + 'writable_scopes = ["user"]\n', 3, "needs `state = true`"),
    "tool's agent": (AGENT + '[tools.t]\nagent = "b"\n', 4, "did you mean `a`"),
    "program as tool": ('[agents.a]\ncommand = ["cat"]\n[tools.t]\nagent = "a"\n', 4, "cannot be a tool"),
    "agent's timeout": (AGENT + '[tools.t]\nagent = "a"\ntimeout_seconds = 5\n', 3, "its own limits apply"),
    "agents in a circle": (
        '[tools.t]\nagent = "a"\n[tools.u]\nagent = "b"\n'
        + f'{AGENT}tools = ["u"]\n[agents.b]\nmodel = "demo"\ntools = ["t"]\n',
        1,
        "has `t` among its tools, or among theirs",
    ),
    "idle trigger": (AGENT + '[triggers.t]\nagent = "a"\n', 3, "needs an `event`, a `schedule`, or both"),
    "schedule": (AGENT + '[triggers.t]\nagent = "a"\nschedule = "every day"\n', 5, "0 9 * * MON-FRI"),
    "no such day": (AGENT + '[triggers.t]\nagent = "a"\nschedule = "0 0 30 2 *"\n', 5, "never comes"),
    "remote limit": (
        '[agents.far]\nagno = "http://127.0.0.1:7777/agents/a"\nmax_seconds = 5',
        2,
        "limits cannot be kept",
    ),
}


@pytest.mark.parametrize(("text", "line", "cause"), BROKEN.values(), ids=BROKEN)
def test_a_broken_file_gets_its_line_and_cause(cli, tmp_path, text, line, cause):
    (tmp_path / "agent-steps.toml").write_text(text)
    result = cli("chat", "Hi")
    assert result.returncode == 1
    assert f"agent-steps.toml, line {line}: " in result.stderr
    assert cause in result.stderr


def test_a_named_file_must_exist(cli):
    result = cli("serve", "--port", "0", "--config", "missing.toml")
    assert result.returncode == 1
    assert "cannot read missing.toml" in result.stderr


def test_an_edit_applies_to_the_next_turn_and_not_the_running_one(serve, model):
    hold = Hold(after=0)
    first = call("lookup", id="1")
    first.hold = hold
    model.script(first)
    model.respond(lambda request: request.messages[0]["content"])
    server = serve()
    turn = server.send("Go", wait=False)
    hold.wait()
    server.config_path.write_text(server.config.replace("Be brief.", "Be bold."))

    assert server.send("Go", "c2")["final_text"] == "Be bold."
    hold.release()
    assert server.wait_for_turn(turn["id"])["final_text"] == "Be brief."


def test_a_broken_edit_is_reported_while_the_last_good_one_serves(serve, model):
    model.respond(lambda request: request.messages[0]["content"])
    server = serve()
    server.config_path.write_text(server.config.replace("instructions", "instrutions"))
    wait_until(lambda: "line 3: unknown field `instrutions`; did you mean `instructions`" in server.log, "the report")
    assert server.send("Go")["final_text"] == "Be brief."

    server.config_path.write_text(server.config.replace("Be brief.", "Be bold."))
    assert server.send("Go")["final_text"] == "Be bold."


def test_the_roster_lists_the_agents_and_what_is_wrong_with_the_file(start_server):
    server = start_server(f'default_agent = "t"\n{AGENT}[teams.t]\nmodel = "demo"\nmembers = ["a"]\n')
    server.config_path.write_text("[agent.a]")
    roster = server.get("/api/v1/agents")
    assert [(agent["name"], agent["kind"]) for agent in roster["agents"]] == [("t", "team"), ("a", "agent")]
    assert "did you mean `agents`" in roster["config_error"]

    server.config_path.write_text(AGENT)
    assert server.get("/api/v1/agents")["config_error"] is None


def test_a_file_that_appears_replaces_the_demo_agents(start_server, model):
    model.script(say("Mine."))
    server = start_server()
    server.config_path.write_text('[agents.mine]\nmodel = "openai:gpt-4o"\n')
    assert server.send("Hi")["agents"] == ["mine"]


def test_a_secret_from_the_environment_reaches_the_tool_and_no_export(serve, model, tools):
    model.script(call("private", id="1"), "Done.")
    table = tools.table("private", 'headers = { X-Shop = "Key ${SHOP}" }')
    server = serve(table, uses=["private"], env={"SHOP": "open-sesame"})
    server.send("Go")
    assert tools.headers["x-shop"] == "Key open-sesame"
    assert "open-sesame" not in server.http.get("/api/v1/export").text


def test_init_writes_an_agent_that_works_offline(cli, start_server, tmp_path):
    assert cli("init").returncode == 0
    server = start_server(args=["--config", str(tmp_path / "agent-steps.toml")])
    turn = server.send("What is the status of order 123?")
    assert only(server, turn, "tool")["output"] == {"order_id": "123", "status": "shipped"}
    assert "shipped" in turn["final_text"]


def test_the_model_flag_puts_inits_agent_on_a_real_model(cli, model):
    model.script(call("order_status", order_id="9"), "No such order.")
    cli("init")
    turn = json.loads(cli("chat", "--json", "--model", "openai:gpt-4o", "Hi", env=model.env).stdout)
    assert "There is no order 9." in steps(turn, "tool")[0]["error_preview"]


def test_init_overwrites_nothing(cli, tmp_path):
    (tmp_path / "order_status.py").write_text("mine")
    result = cli("init")
    assert result.returncode == 1
    assert "already exists" in result.stderr
    assert (tmp_path / "order_status.py").read_text() == "mine"
    assert not (tmp_path / "agent-steps.toml").exists()


def test_a_file_that_goes_missing_keeps_serving(server):
    server.config_path.write_text(AGENT)
    assert server.get("/api/v1/agents")["agents"][0]["name"] == "a"
    server.config_path.unlink()
    roster = server.get("/api/v1/agents")
    assert roster["agents"][0]["name"] == "a" and "cannot read" in roster["config_error"]


def test_a_switch_set_to_an_unknown_word_is_refused(cli):
    result = cli("test", "saved", env={"AGENT_STEPS_REAL_TOOLS": "disabled"})
    assert result.returncode == 2 and "true or false" in result.stderr


def test_no_agent_takes_over_unasked_from_one_that_was_renamed(start_server, model):
    config = '[agents.first]\nmodel = "openai:first"\n[agents.billing]\nmodel = "openai:second"\n'
    model.respond(lambda request: request.body["model"])
    server = start_server(config)
    server.send("Hi", agent="billing")
    server.config_path.write_text(config.replace("billing", "billings"))
    error = refusal(server.http.post("/api/v1/conversations/c1/messages", json={"text": "And now?"}), 409)
    assert "`billing`" in error and "`billings`" in error
    assert server.send("And now?", agent="billings")["final_text"] == server.send("Bye")["final_text"] == "second"
    assert model.requests[-1].messages[0]["content"] == "Hi"
