"""`[providers.NAME]`: a model server with its own API, address, key and headers."""

import json

from support.agents import replay, steps
from support.providers import KEYS
from support.providers.desk import assert_answered

SECRETS = 'api_key = "${HOUSE_KEY}"\nheaders = { X-Team = "desk", X-Tenant = "${HOUSE_TENANT}" }'


def house(stand_in, api, more=""):
    """As in the providers' own packages, only OpenAI's address includes the version."""
    version = "/v1" if api in ("chat", "responses") else ""
    return f'[providers.house]\napi = "{api}"\nbase_url = "{stand_in.url}/gateway{version}"\n{more}'


def test_every_request_has_the_tables_api_address_key_and_headers(desk, stand_in, tools, api):
    desk.use("house:own-model", house(stand_in, api, SECRETS))
    assert_answered(desk.send())

    assert (len(tools.runs), len(stand_in.requests)) == (1, 2)
    for request in stand_in.requests:
        assert (request.api, request.model, request.key) == (api, "own-model", "house-key")
        assert request.path.startswith("/gateway/")
        assert (request.headers["x-team"], request.headers["x-tenant"]) == ("desk", "open-sesame")


def test_a_provider_without_a_key_is_not_sent_another_providers(desk, stand_in, api):
    desk.use("house:own-model", house(stand_in, api), uses=[])
    assert_answered(desk.send())

    [request] = stand_in.requests
    assert request.key is None
    assert [key for key in KEYS.values() if key in json.dumps([request.headers, request.query])] == []


def test_a_models_name_may_hold_a_colon(desk, stand_in):
    desk.use("house:qwen3:8b", house(stand_in, "chat"), uses=[])
    assert_answered(desk.send())
    assert stand_in.requests[0].model == "qwen3:8b"


def test_its_key_and_headers_are_in_no_export(desk, stand_in):
    desk.use("house:own-model", house(stand_in, "chat", SECRETS))
    turn = desk.send()
    export = desk.server.http.get("/api/v1/export").text
    assert turn["id"] in export
    assert "house-key" not in export and "open-sesame" not in export


def test_a_replay_goes_to_the_provider_that_answered(desk, stand_in, api):
    desk.use("house:own-model", house(stand_in, api, SECRETS), uses=[])
    replay(desk.server, steps(desk.send(), "llm")[0])

    original, replayed = stand_in.requests
    assert (replayed.path, replayed.key, replayed.said) == (original.path, "house-key", original.said)
