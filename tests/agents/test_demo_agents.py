"""The agents that run with no configuration and no key."""

from contextlib import closing

import pytest

from support import Server
from support.agents import column, decide, details, only, steps

PROMPTS = {
    "order": "Help me with order #123",
    "return": "Can I still return it?",
    "compare": "Compare orders #123 and #456",
    "unknown": "Where is order #999?",
    "track": "Track the parcel for order #123",
    "think": "Think it through: should I cancel order #456?",
    "refund": "Refund order #789",
    "part": "Refund $10 of order #789",
    "half": "Refund half of order #789",
    "switch": "Help me with order #123",
    "name": "Call me Captain",
    "chart": "Draw a chart of my orders",
    "other": "Write me a sonnet",
}
MEMBER_PROMPTS = {"lead_finder": "Find EdTech companies", "lead_analyzer": "Score the EdTech companies"}


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    """The demo model is slow on purpose, so every prompt starts at once, each in a conversation named for it."""
    with closing(Server(tmp_path_factory.mktemp("demo")).start()) as server:
        for name, prompt in PROMPTS.items():
            server.send(prompt, name, user_id=name, wait=False)
        for agent, prompt in {**MEMBER_PROMPTS, "leads": "Identify and qualify EdTech leads"}.items():
            server.send(prompt, agent, agent=agent, wait=False)
        for conversation, order in [("event", "123"), ("unshipped", "456")]:
            event = {"type": "order.shipped", "payload": {"orderId": order}, "conversation_id": conversation}
            server.post("/api/v1/triggers", event)
        yield server


def result(demo, conversation, status="ok"):
    turn = demo.wait_for_turn(demo.turns(conversation=conversation)[-1]["id"], status, "error", timeout=60)
    assert turn["status"] == status, turn["error"]
    return turn


def test_an_order_is_looked_up_and_remembered(demo):
    turn = result(demo, "order")
    assert "shipped yesterday" in turn["final_text"]
    assert column(steps(turn, "iteration"), "exit_reason") == ["continued", "message_sent"]
    assert only(demo, turn, "tool", "lookupOrder")["input"] == {"orderId": "123"}
    state = only(demo, turn, "state")
    assert (state["name"], state["input"], state["output"]) == ("conversation", {}, {"lastOrderId": "123"})
    assert "#123" in demo.send("What is its status?", "order")["final_text"]


def test_tokens_follow_the_text_and_are_priced_at_the_simulated_rate(demo):
    turn = result(demo, "order")
    first, second = column(steps(turn, "llm"), "usage")
    assert second["input_tokens"] > first["input_tokens"] > 0
    assert turn["simulated"]
    assert turn["cost_usd"] == pytest.approx((turn["input_tokens"] * 3 + turn["output_tokens"] * 15) / 1e6)


def test_a_policy_question_is_answered_from_the_articles(demo):
    turn = result(demo, "return")
    assert "returns.md" in only(demo, turn, "knowledge")["output"]
    assert "30 days" in turn["final_text"]


def test_two_orders_are_looked_up_in_one_iteration(demo):
    turn = result(demo, "compare")
    assert column(steps(turn, "tool"), "parent_id") == ["i1", "i1"]
    assert "| #456 | processing |" in turn["final_text"]


def test_an_unknown_order_fails_the_tool_but_not_the_turn(demo):
    turn = result(demo, "unknown")
    assert only(demo, turn, "tool")["error"] == "There is no order #999."
    assert turn["error_count"] == 1
    assert "could not look up" in turn["final_text"]


def test_thinking_shows_a_self_correction(demo):
    thought, analysis = details(demo, result(demo, "think"), "reasoning")
    assert (thought["note"], thought["output"]["confidence"]) == ("think", 0.6)
    assert (analysis["note"], analysis["output"]["next_action"]) == ("analyze", "correct")


def test_a_refund_waits_for_approval(demo):
    turn = decide(demo, only(demo, result(demo, "refund", "paused"), "tool"))
    assert "$39.90" in turn["final_text"]


def test_a_refund_of_a_part_pays_that_part_or_nothing(demo):
    turn = decide(demo, only(demo, result(demo, "part", "paused"), "tool"))
    assert only(demo, turn, "tool")["input"] == {"orderId": "789", "amount": 10}
    assert "$10" in turn["final_text"]
    assert (steps(result(demo, "half"), "tool"), result(demo, "half")["final_text"][:8]) == ([], "I cannot")


def test_a_short_order_number_is_not_taken_for_the_last_order(demo):
    result(demo, "switch")
    turn = demo.send("Where is order #12?", "switch")
    assert only(demo, turn, "tool")["input"] == {"orderId": "12"}
    assert "could not look up" in turn["final_text"]


def test_an_order_that_has_not_shipped_is_not_announced(demo):
    turn = result(demo, "unshipped")
    assert column(steps(turn, "tool"), "name") == ["lookupOrder"]
    assert "I cannot" in turn["final_text"] and "processing" in turn["final_text"]


def test_a_name_is_remembered_in_other_conversations(demo):
    assert only(demo, result(demo, "name"), "state", "user")["output"] == {"name": "Captain"}
    assert demo.send("Hello", "name-again", user_id="name")["final_text"].startswith("Hello, Captain!")


def test_the_chart_is_really_drawn(demo):
    turn = result(demo, "chart")
    image = demo.http.get(f"/api/v1/turns/{turn['id']}/spans/{steps(turn, 'tool')[0]['id']}/images/0")
    assert image.headers["content-type"] == "image/svg+xml"
    assert all(order in image.text for order in ("#123", "#456", "#789"))


def test_what_it_cannot_handle_it_says_and_lists_what_it_can(demo):
    answer = result(demo, "other")["final_text"]
    assert all(words in answer for words in ("cannot handle that", "order #123", "--model"))


def test_the_shipping_event_notifies_the_customer(demo):
    turn = result(demo, "event")
    assert turn["trigger"] == "order.shipped"
    assert "on its way with DHL" in details(demo, turn, "message")[0]["output"]


def test_the_slow_tool_is_announced_by_a_direct_message(demo):
    turn = result(demo, "track")
    notice = details(demo, turn, "message")[0]
    assert (notice["note"], notice["parent_id"]) == ("direct", "root")
    assert "regional depot" in turn["final_text"]
    assert only(demo, turn, "state", "bot")["output"] == {"parcelsTracked": 1}


@pytest.mark.parametrize("agent", MEMBER_PROMPTS)
def test_a_member_also_answers_alone(demo, agent):
    assert "| Example Learning |" in result(demo, agent)["final_text"]


def test_the_leads_team_has_one_result_sent_back(demo):
    turn = result(demo, "leads")
    assert [(task["worker"], task["status"], task["attempts"]) for task in turn["plan"]] == [
        ("lead_finder", "done", 2),
        ("lead_analyzer", "done", 1),
    ]
    assert [review["output"]["approved"] for review in details(demo, turn, "review", "inspector")].count(False) == 1
    assert "contact address" in only(demo, turn, "review", "feedback_combiner")["output"]["feedback"]
    assert "sales@learning.example" in turn["final_text"]


def test_the_model_flag_puts_the_demo_agents_on_a_real_model(start_server, model, provider):
    model.script("From the real one.")
    turn = start_server(args=["--model", f"{provider}:some-model"]).send("Hi")
    assert turn["final_text"] == "From the real one."
    assert "simulated" not in turn
    assert model.requests[0].body["model"] == "some-model"
    assert "lookupOrder" in str(model.requests[0].body["tools"])
