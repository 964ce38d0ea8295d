"""Tools of an MCP server made with the official Python SDK."""

import json
import sys

import pytest

from support import Call, Reply, call, wait_until
from support.agents import cancel, column, decide, details, only
from support.process import ROOT, Process, clean_env, free_port

SHOP = [sys.executable, str(ROOT / "tests/peers/mcp/shop.py")]
STDIO = f"mcp_command = {json.dumps(SHOP)}"


@pytest.fixture(params=["stdio", "http"])
def transport(request, tmp_path):
    """The setting that reaches the shop."""
    if request.param == "stdio":
        yield STDIO
        return
    port, directory = free_port(), tmp_path / "shop"
    directory.mkdir()
    shop = Process([*SHOP, str(port)], directory, clean_env(directory), directory / "output")
    shop.wait_ready(lambda: "Uvicorn running" in shop.output)
    yield f'mcp_url = "http://127.0.0.1:{port}/mcp"'
    shop.kill()


def events(tmp_path):
    return [event for log in tmp_path.glob("*/shop.log") for event in log.read_text().split()]


def test_its_tools_are_offered_checked_and_called(serve, model, transport, tmp_path):
    asked = [Call("stock", {"sku": "lamp"}), Call("stock", {"sku": "sofa"}), Call("stock", {"sku": 1}), Call("photo")]
    model.script(Reply(calls=asked), "Done.", call("stock", sku="lamp"), "Again.")
    server = serve(f"[tools.shop]\n{transport}", uses=["shop"])
    found, failed, mistyped, photo = details(server, server.send("Go"), "tool")

    offered = column(model.requests[0].body["tools"], "function")
    assert column(offered, "name") == ["stock", "photo", "hang", "crash"]
    assert (offered[0]["description"], offered[0]["parameters"]["required"]) == ("Count an item.", ["sku"])
    assert found["output"] == {"sku": "lamp", "count": 3}
    assert "No item sofa" in failed["error"]
    assert "do not fit the tool's schema" in mistyped["error"]
    assert column(photo["images"], "mime_type") == ["image/png"]
    assert server.send("Again")["error_count"] == 0
    assert events(tmp_path) == ["started", "stock", "stock", "stock"]


def test_of_two_tools_with_one_name_the_second_gets_another(serve, model, tools):
    model.script(call("stock", id="7"), "Done.")
    server = serve(f"[tools.shop]\n{STDIO}\n{tools.table('stock')}", uses=["stock", "shop"])
    server.send("Go")

    offered = column(column(model.requests[0].body["tools"], "function"), "name")
    assert offered == ["stock", "shop_stock", "photo", "hang", "crash"]
    assert tools.runs == [("stock", {"id": "7"})]


def test_stopping_the_turn_stops_the_call(serve, model, transport, tmp_path):
    model.script(call("hang"))
    server = serve(f"[tools.shop]\n{transport}", uses=["shop"])
    turn = server.send("Go", wait=False)
    wait_until(lambda: "hanging" in events(tmp_path), "the call to start")
    assert cancel(server, turn)["status"] == "cancelled"
    wait_until(lambda: "stopped" in events(tmp_path), "the server to stop the call", timeout=10)


def test_a_crash_fails_the_call_and_the_server_is_started_again(serve, model):
    model.script(call("crash"), call("stock", sku="lamp"), "Recovered.")
    server = serve(f"[tools.shop]\n{STDIO}", uses=["shop"])
    crashed, after = details(server, server.send("Go"), "tool")
    assert "MCP server failed" in crashed["error"]
    assert after["output"] == {"sku": "lamp", "count": 3}


def test_approval_and_the_timeout_apply_to_each_of_its_tools(serve, model, tmp_path):
    model.script(call("hang"), "Recovered.")
    server = serve(f"[tools.shop]\n{STDIO}\napprove = true\ntimeout_seconds = 0.5", uses=["shop"])
    paused = only(server, server.send("Go"), "tool")
    assert events(tmp_path) == ["started"]
    assert "timed out" in only(server, decide(server, paused), "tool")["error"]


@pytest.mark.parametrize(
    ("setting", "cause"),
    [
        ('mcp_command = ["no-such-program"]', "Cannot start `no-such-program`"),
        ('mcp_command = ["sh", "-c", "echo No module named $0 >&2; exit 1", "mcp"]', "No module named mcp"),
        ('mcp_url = "http://127.0.0.1:{port}/mcp"', "refused"),
    ],
    ids=["missing", "exits", "unreachable"],
)
def test_a_server_that_is_not_there_is_a_failed_card_and_the_agent_goes_on(serve, model, setting, cause):
    model.script("Without it.")
    server = serve(f"[tools.shop]\n{setting.format(port=free_port())}", uses=["shop", "lookup"])
    turn = server.send("Go")
    assert (turn["status"], len(model.requests[0].body["tools"])) == ("ok", 1)
    assert cause in only(server, turn, "tool", "shop")["error"]
