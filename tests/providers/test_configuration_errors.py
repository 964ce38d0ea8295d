"""A wrong provider or setting is reported with its line and its cause."""

import re

import pytest

AGENT = '[agents.a]\nmodel = "openai:gpt-4o"\n'
TEAM = AGENT + '[teams.t]\nmodel = "openai:gpt-4o"\nmembers = ["a"]\n'
# No turn runs in these tests, so nothing is sent to this address.
ADDRESS = 'base_url = "http://127.0.0.1:8080/v1"\n'
HOUSE = '[providers.house]\napi = "chat"\n' + ADDRESS
# The file, and the words that its error holds.
BROKEN = {
    "unknown provider": ('[agents.a]\nmodel = "huose:qwen"\n' + HOUSE, ["huose", "house"]),
    "no model name": ('[agents.a]\nmodel = "house:"\n' + HOUSE, ["house:"]),
    "unknown api": ('[providers.house]\napi = "respones"\n' + ADDRESS, ["respones", "responses"]),
    "no api": ("[providers.house]\n" + ADDRESS, ["api"]),
    "no address": ('[providers.house]\napi = "chat"\n', ["base_url"]),
    "address": ('[providers.house]\napi = "chat"\nbase_url = "localhost:8080"\n', ["http://"]),
    "provider key": (HOUSE + 'apikey = "k"\n', ["did you mean `api_key`"]),
    "unset key": (HOUSE + 'api_key = "${NOT_THERE}"\n', ["NOT_THERE is not set"]),
    "unset header": (HOUSE + 'headers = { X-Team = "${NOT_THERE}" }\n', ["NOT_THERE is not set"]),
    "setting": (AGENT + "settings = { temperatur = 0.2 }\n", ["did you mean `temperature`"]),
    "team setting": (TEAM + "settings = { temperatur = 0.2 }\n", ["did you mean `temperature`"]),
    "temperature": (AGENT + "settings = { temperature = -1 }\n", ["temperature"]),
    "token limit": (AGENT + "settings = { max_output_tokens = 0 }\n", ["max_output_tokens"]),
}


@pytest.mark.parametrize(("config", "words"), BROKEN.values(), ids=BROKEN)
def test_the_error_names_the_line_and_the_cause(desk, config, words):
    error = desk.error_in(config) or "no error"
    assert re.search(r"agent-steps\.toml, line \d+: ", error)
    for word in words:
        assert word in error


def test_the_same_tables_are_accepted_when_nothing_is_wrong(desk):
    assert desk.error_in(TEAM + "settings = { temperature = 0.2, max_output_tokens = 1 }\n" + HOUSE) is None
