"""An agent's or a team's `settings` reach the model under each API's own names."""

import pytest

from support.providers.desk import MODELS, OLDER_CLAUDE, assert_answered
from support.team import TEAM, TeamModel

SAMPLING = "temperature = 0.2, max_output_tokens = 4000"
EFFORT = 'reasoning_effort = "low"'
# The model, its settings, and what each request then holds at these paths. `|` parts two names for one setting.
CASES = {
    "chat": (
        "chat-house:qwen",
        f"{SAMPLING}, {EFFORT}, extra = {{ top_k = 7 }}",
        {"temperature": 0.2, "max_tokens|max_completion_tokens": 4000, "reasoning_effort": "low", "top_k": 7},
    ),
    "openai": (
        MODELS["chat"],
        f"max_output_tokens = 4000, {EFFORT}",
        {"max_completion_tokens": 4000, "reasoning_effort": "low"},
    ),
    "responses": (
        "responses-house:qwen",
        f'{SAMPLING}, {EFFORT}, extra = {{ service_tier = "flex" }}',
        {"temperature": 0.2, "max_output_tokens": 4000, "reasoning.effort": "low", "service_tier": "flex"},
    ),
    "claude": (
        MODELS["anthropic"],
        f'max_output_tokens = 4000, {EFFORT}, extra = {{ metadata = {{ user_id = "u1" }} }}',
        {"max_tokens": 4000, "output_config.effort": "low", "metadata.user_id": "u1"},
    ),
    "older claude": (OLDER_CLAUDE, SAMPLING, {"temperature": 0.2, "max_tokens": 4000}),
    "gemini": (
        MODELS["gemini"],
        f'{SAMPLING}, {EFFORT}, extra = {{ serviceTier = "flex" }}',
        {
            "generationConfig.temperature": 0.2,
            "generationConfig.maxOutputTokens": 4000,
            "generationConfig.thinkingConfig.thinkingLevel": "low",
            "serviceTier": "flex",
        },
    ),
}


def value_at(body, paths):
    for path in paths.split("|"):
        value = body
        for name in path.split("."):
            value = (value or {}).get(name)
        if value is not None:
            # Gemini takes the names of its levels in either case.
            return value.lower() if path.endswith("thinkingLevel") else value
    return None


@pytest.mark.parametrize(("name", "settings", "expected"), CASES.values(), ids=CASES)
def test_each_setting_is_sent_under_the_apis_name_for_it(desk, stand_in, name, settings, expected):
    tables = ""
    if "-house:" in name:
        api = name.partition("-")[0]
        tables = f'[providers.{api}-house]\napi = "{api}"\nbase_url = "{stand_in.url}/v1"'
    desk.use(name, f"settings = {{ {settings} }}\n{tables}")
    assert_answered(desk.send())

    sent = [{paths: value_at(request.body, paths) for paths in expected} for request in stand_in.requests]
    assert sent == [expected, expected]


def test_without_settings_the_provider_picks_the_temperature(desk, stand_in, api):
    desk.use(MODELS[api], uses=[])
    assert_answered(desk.send())
    assert value_at(stand_in.requests[0].body, "temperature|generationConfig.temperature") is None


def test_a_teams_settings_are_for_its_roles_and_members_keep_their_own(start_server, model, tools):
    model.respond(TeamModel())
    config = TEAM.format(settings="settings = { temperature = 0.1 }") + "settings = { temperature = 0.9 }\n"
    turn = start_server(config + tools.table("lookup") + tools.table("refund")).send("Go")
    assert turn["status"] == "ok"

    # Each system message begins "You are the ROLE".
    sent = {(request.messages[0]["content"].split()[3], request.body.get("temperature")) for request in model.requests}
    roles = {(role, 0.1) for role in ("mentalist", "orchestrator", "inspector", "response_generator")}
    assert sent == roles | {("finder", None), ("scorer", 0.9)}
