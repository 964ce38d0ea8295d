"""MCP servers of either protocol version, their tools' names, and what the model is told of their results."""

import json
import re

import pytest

from support import Call
from support.agents import Raw, column, only
from support.providers import ANSWER, Reply, mcp_server
from support.providers.desk import MODELS, assert_answered
from support.providers.mcp_server import NEWER, OLDER, text

STOCK = {"stock": text("Three in stock")}
BULK = "QUJD" * 20_000


def call_every_tool(request):
    return Reply(ANSWER) if request.results else Reply(calls=[Call(name) for name in request.tools])


@pytest.fixture
def call_all(desk, stand_in, tmp_path):
    """Has the model call each of the server's tools. Returns the turn, and what the model was told."""
    stand_in.respond(call_every_tool)

    def run(results, *, version=OLDER, api="chat", setting=None):
        setting = setting or f"mcp_command = {json.dumps(mcp_server.command(version, results, tmp_path))}"
        desk.use(MODELS[api], f"[tools.shop]\n{setting}", uses=["shop"])
        turn = desk.send()
        assert_answered(turn)
        assert len(stand_in.requests[0].tools) == len(results)
        return turn, stand_in.requests[1].results

    return run


@pytest.mark.parametrize("version", [OLDER, NEWER])
def test_a_server_that_speaks_one_version_works_over_stdio(call_all, version):
    _, told = call_all(STOCK, version=version)
    assert told == ["Three in stock"]


@pytest.mark.parametrize("version", [OLDER, NEWER])
def test_a_server_that_speaks_one_version_works_over_http(call_all, tools, version):
    def answer(message):
        return mcp_server.answer(version, STOCK, message) if "id" in message else Raw(b"", 202)

    tools.answers["mcp"] = answer
    _, told = call_all(STOCK, setting=f'mcp_url = "{tools.url}/mcp"')
    assert told == ["Three in stock"]


def test_a_name_that_an_api_would_refuse_gets_an_alias_that_no_other_tool_has(call_all, stand_in, api):
    names = ["orders.list", "orders_list", "orders/list", "orders." + "x" * 100]
    _, told = call_all({name: text(f"From <{name}>") for name in names}, api=api)

    assert [re.search("<(.*)>", result)[1] for result in told] == names
    assert stand_in.requests[0].tools["orders_list"] == "orders_list"


def test_structured_content_reaches_the_model(call_all):
    _, [told] = call_all({"find": {**text("Found 1 order."), "structuredContent": {"carrier": "Northline"}}})
    assert "Northline" in told


def test_json_that_looks_like_an_envelope_reaches_the_model_as_it_came(call_all):
    result = {"result": "No match", "images": []}
    _, [told] = call_all({"find": text(json.dumps(result))})
    assert told.startswith("{") and json.loads(told) == result


def test_a_link_reaches_the_model(call_all):
    _, [told] = call_all({"terms": {"content": [{"type": "resource_link", "uri": "shop://terms", "name": "terms"}]}})
    assert "shop://terms" in told


def test_audio_becomes_a_short_note(call_all):
    _, [told] = call_all({"greeting": {"content": [{"type": "audio", "mimeType": "audio/wav", "data": BULK}]}})
    assert 0 < len(told) < 1000


def test_a_resource_that_is_a_png_becomes_an_image(call_all, desk):
    label = {"uri": "shop://label.png", "mimeType": "image/png", "blob": "iVBORw0KGgoA" + BULK}
    turn, [told] = call_all({"label": {"content": [{"type": "resource", "resource": label}]}})
    assert len(told) < 1000
    assert column(only(desk.server, turn, "tool")["images"], "mime_type") == ["image/png"]
