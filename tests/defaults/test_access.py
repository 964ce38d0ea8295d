"""Who can reach the server and its files, and where its keys and a trace's messages may go."""

import json
import secrets
import stat
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from support import call
from support.agents import act, replay, steps
from support.operating import root
from support.traces import otlp_span, send_otlp

TOKEN = {"AGENT_STEPS_TOKEN": "full-0123456789abcdef"}


@pytest.fixture
def proxy():
    """The variables that name a proxy, and the requests that it got. It forwards none."""
    requests = []

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            requests.append(self.requestline)
            self.send_error(400)

        do_POST = do_CONNECT = do_GET

    with HTTPServer(("127.0.0.1", 0), Handler) as listener:
        threading.Thread(target=listener.serve_forever, args=(0.02,), daemon=True).start()
        yield {"HTTP_PROXY": f"http://127.0.0.1:{listener.server_port}"}, requests
        listener.shutdown()


def test_a_command_reaches_a_local_server_without_the_proxy(start_server, cli, proxy):
    variables, requests = proxy
    server = start_server(env=TOKEN)
    server.post_spans(root(input="Hello"))
    for url in (server.url, f"http://localhost:{server.port}"):
        result = cli("traces", "--url", url, env=TOKEN | variables)
        assert requests == [] and "Hello" in result.stdout


def test_local_models_and_tools_are_reached_without_the_proxy(serve, model, tools, proxy):
    variables, requests = proxy
    model.script(call("lookup", id="1"), "Done.")
    turn = serve(env=variables).send("Go")
    assert (requests, turn["status"], len(tools.runs)) == ([], "ok", 1)


def traced_call(server, provider):
    attributes = {
        "gen_ai.operation.name": "chat",
        "gen_ai.provider.name": provider,
        "gen_ai.request.model": "llama3.2",
        "gen_ai.input.messages": json.dumps([{"role": "user", "parts": [{"type": "text", "content": "Private"}]}]),
    }
    return steps(send_otlp(server, otlp_span(1, attributes)), "llm")[0]


def test_a_replay_does_not_go_to_a_provider_that_the_call_did_not_name(start_server, model):
    model.script("Replayed.")
    server = start_server()
    response = act(server, traced_call(server, "ollama"), "replay")
    assert (model.requests, response.status_code) == ([], 400)
    assert "ollama" in response.json()["error"]


def test_a_replay_goes_to_the_provider_that_the_call_named_without_anothers_key(start_server, model):
    model.script("Replayed.")
    server = start_server(f'[providers.ollama]\napi = "chat"\nbase_url = "{model.openai_url}"')
    assert replay(server, traced_call(server, "ollama"))["replay"]["output"]["content"] == "Replayed."
    assert "test-openai-key" not in str(model.requests[0].headers)


def test_with_a_token_messages_without_a_user_share_no_user_state(serve, model):
    model.script(call("set_state", scope="user", key="address", value="1 Harbour Road"), "Saved.", "Seen.", "Seen.")
    server = serve("state = true", env=TOKEN)
    for conversation in ("mine", "mine", "theirs"):
        server.send("Hello", conversation)
    assert ["Harbour" in request.messages[0]["content"] for request in model.requests[2:]] == [True, False]


@pytest.mark.parametrize("header", ["X-Forwarded-For", "X-Real-IP", "Forwarded"])
def test_a_forwarded_request_needs_a_token_or_an_allowed_host(start_server, header):
    headers = {header: "for=192.0.2.7" if header == "Forwarded" else "192.0.2.7"}
    servers = [start_server(), start_server(env=TOKEN), start_server(args=["--allow-host", "steps.example"])]
    assert [server.http.get("/api/v1/turns", headers=headers).status_code for server in servers] == [403, 200, 200]


def test_a_short_token_is_refused_beyond_loopback(refused_start):
    short = {"AGENT_STEPS_TOKEN": secrets.token_hex(8)[:15]}
    assert "16 characters" in refused_start(env=short, args=["--host", "0.0.0.0"])


def test_files_with_trace_content_are_their_owners_alone(server, cli, tmp_path):
    for name in ("store", "backup", "written"):
        (tmp_path / name).mkdir(mode=0o755)
    server.stop()
    server.data_dir = tmp_path / "store"
    server.start().post_spans(root(input="Private"))
    (tmp_path / "t.toml").write_text('agent = "support"\nmessage = "Hello"\n[expect]\n')
    for command in (
        ["backup", "backup", "--data-dir", "store"],
        ["export", "--output", "written/turns.jsonl", "--data-dir", "store"],
        ["test", "t.toml", "--junit", "written/junit.xml"],
    ):
        assert cli(*command).returncode == 0

    files = [*tmp_path.glob("store/*.db*"), *tmp_path.glob("backup/*.db*"), *tmp_path.glob("written/*")]
    modes = {str(path.relative_to(tmp_path)): oct(stat.S_IMODE(path.stat().st_mode)) for path in files}
    assert {"store/agent-steps.db-wal", "backup/agent-steps.db", "written/turns.jsonl"} <= set(modes)
    assert modes == dict.fromkeys(modes, "0o600")
