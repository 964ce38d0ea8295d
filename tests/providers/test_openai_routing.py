"""Which of OpenAI's two APIs `openai:NAME` speaks when OPENAI_BASE_URL is set, and at what address."""

import pytest

from support.providers.desk import MODELS, assert_answered


@pytest.mark.parametrize("name", ["gpt-4o", "gpt-5", "gpt-5.4-mini", "gpt-5.5", "qwen3:8b", "deepseek-v4-pro"])
def test_chat_completions_is_the_default(desk, stand_in, name):
    desk.use(f"openai:{name}")
    assert_answered(desk.send())
    assert [request.api for request in stand_in.requests] == ["chat", "chat"]


@pytest.mark.parametrize("name", ["gpt-5.6", "gpt-6-sol", "gpt-6.2-sol", "gpt-5.5-pro", "gpt-5.3-codex"])
def test_a_model_that_needs_responses_gets_it_and_nothing_is_stored_there(desk, stand_in, name):
    desk.use(f"openai:{name}")
    assert_answered(desk.send())
    assert [(request.api, request.body.get("store")) for request in stand_in.requests] == [("responses", False)] * 2
    assert stand_in.refusals == []


def test_a_query_in_the_base_url_stays_after_the_path(start_server, stand_in):
    azure = f"{stand_in.url}/openai/deployments/desk?api-version=2024-10-21"
    server = start_server(f'agents.desk.model = "{MODELS["chat"]}"', env={**stand_in.env, "OPENAI_BASE_URL": azure})
    assert_answered(server.send("Hi"))

    [request] = stand_in.requests
    assert (request.path, request.query) == ("/openai/deployments/desk/chat/completions", {"api-version": "2024-10-21"})
