"""The alert webhook. To show that nothing more is sent, a test plants one last problem and waits for its alert."""

from contextlib import closing
from datetime import datetime, timezone
from urllib.parse import parse_qsl, urlsplit

import pytest

from finding.turns import found, llm, plant, tool, turn
from finding.webhook import PATH, Webhook
from support import call, wait_until
from support.operating import PAYING_AGENT, approve
from support.traces import START
from support.waiting import DAY, HOUR, wait_for_time_left

pytestmark = pytest.mark.timeout(400)


@pytest.fixture
def webhook():
    with closing(Webhook()) as webhook:
        yield webhook


@pytest.fixture
def one_day():
    """A budget and a surge are told anew each day."""
    wait_for_time_left(DAY, 180)


def recent(id, *steps, ago=0, seconds=0.01, **fields):
    start = (datetime.now(timezone.utc) - START).total_seconds() - ago
    return turn(id, *steps, start=start, seconds=seconds, **fields)


def failed(id, error, **fields):
    return recent(id, tool("refund", None, status="error", error=error), **fields)


def behind(server, alert):
    return found(server, *parse_qsl(urlsplit(alert["url"]).query))


def settle(server, webhook):
    plant(server, failed("last", "The last one"))
    webhook.wait_for("The last one")
    return [alert for alert in webhook.taken if "The last one" not in alert["text"]]


def test_a_new_problem_is_told_once_with_a_link_to_its_turns(database, start_server, webhook):
    server = start_server(webhook.table('public_url = "https://steps.example/"'))
    plant(server, failed("old", "Known for days", ago=72 * HOUR), failed("again", "Known for days"), recent("fine"))
    plant(server, *(failed(f"new{n}", f"Card {n} declined", release="1.5", user_id=f"u{n}") for n in range(2)))
    alert = webhook.wait_for("declined")
    assert alert.keys() == {"event", "text", "url"} and alert["event"] == "problem"
    assert alert["text"].startswith("New problem: refund: Card … declined (2 turns, 2 users, first in release 1.5)\n")
    assert alert["url"].startswith("https://steps.example/traces?") and behind(server, alert) == {"new0", "new1"}

    server.restart()
    plant(server, failed("new2", "Card 2 declined"))
    assert settle(server, webhook) == [alert]


def test_a_flag_a_surge_and_a_jump_are_told_too(one_day, start_server, webhook):
    server = start_server(webhook.table())
    earlier = [recent(f"quick{n}", ago=5 * HOUR + n, seconds=1, project="shop") for n in range(30)]
    slow = [recent(f"slow{n}", ago=600 + n, seconds=9, project="shop") for n in range(12)]
    surge = [failed(f"surge{n}", "Timed out", ago=n) for n in range(12)]
    known = [failed("days-ago", "Timed out", ago=72 * HOUR), failed("hours-ago", "Timed out", ago=5 * HOUR)]
    plant(server, *earlier, *slow, *known, *surge, recent("hidden", tool("ship", {"error": "no"})))
    assert behind(server, webhook.wait_for("Jump: Latency in shop rose")) == {f"slow{n}" for n in range(12)}
    assert behind(server, webhook.wait_for("New problem: ship: error in the result")) == {"hidden"}
    webhook.wait_for("More often: refund: Timed out")
    assert len(settle(server, webhook)) == 3


def test_the_budget_is_told_once_when_real_money_reaches_it(one_day, database, start_server, webhook):
    server = start_server(webhook.table("daily_budget_usd = 1"))
    made_up = recent("made-up", llm("call", cost_usd=5, simulated=True))
    plant(
        server, made_up, recent("old", llm("call", cost_usd=5), ago=25 * HOUR), recent("a", llm("call", cost_usd=0.6))
    )
    assert settle(server, webhook) == []
    plant(server, recent("b", llm("call", cost_usd=0.6)))
    alert = webhook.wait_for("budget")
    assert alert["event"] == "budget" and "$1.2" in alert["text"] and {"a", "b"} <= behind(server, alert)
    plant(server, recent("c", llm("call", cost_usd=0.6)), failed("after", "Afterwards"))
    webhook.wait_for("Afterwards")
    assert webhook.saying("budget") == [alert]


def test_two_replicas_tell_of_each_event_once(one_day, start_server, model, postgres_url, webhook):
    config = PAYING_AGENT + webhook.table("daily_budget_usd = 1")
    one, other = (start_server(config, database=postgres_url) for _ in range(2))
    model.script(call("pay", amount=4321), "Paid.")
    paused = one.send("Pay")
    alert = webhook.wait_for("A call of pay is waiting")
    assert urlsplit(alert["url"]).query == f"turn={paused['id']}" and "4321" not in alert["text"].partition("\n")[0]
    assert one.http.get(alert["url"]).status_code == 200
    approve(other, paused["id"])
    for n, server in enumerate([one, other]):
        plant(server, failed(f"t{n}", "Declined"), recent(f"dear{n}", llm("call", cost_usd=2)))
    webhook.wait_for("Declined")
    webhook.wait_for("daily budget")
    assert sorted(alert["event"] for alert in settle(other, webhook)) == ["budget", "paused", "problem"]


def test_an_alert_holds_no_secret_and_nothing_that_a_chat_would_act_on(start_server, webhook):
    server = start_server("redact = ['hunter[a-z]+']\n" + webhook.table(), env={"SHOP_API_KEY": "plain-looking-words"})
    error = "Told <!channel> & <a.example|click> hunterxyz plain-looking-words"
    plant(server, failed("t", error, release="<@U>"))
    alert = webhook.wait_for("Told")
    assert "Told &lt;!channel&gt; &amp; &lt;a.example|click&gt; [redacted] [redacted]" in alert["text"]
    assert not any(part in str(alert) for part in ["<", ">", "hunter", "plain-looking"])
    assert behind(server, alert) == {"t"}


def test_a_refused_alert_is_tried_again_and_the_log_keeps_the_address_secret(start_server, webhook):
    webhook.is_down = True
    server = start_server(webhook.table())
    plant(server, failed("t", "Declined"))
    wait_until(lambda: len(webhook.refused) >= 2, "a second attempt")
    webhook.is_down = False
    assert webhook.wait_for("Declined") == webhook.refused[0]
    assert len(settle(server, webhook)) == 1
    assert "the alert webhook failed" in server.log and PATH not in server.log


def test_a_server_that_watches_for_alerts_stops_when_asked(start_server, webhook):
    server = start_server(webhook.table())
    for number in range(3):
        plant(server, recent(f"t{number}"))
        assert server.stop() == 0
        server.start()


def test_nothing_is_sent_or_queued_until_a_webhook_is_configured(start_server, model, webhook):
    server = start_server(PAYING_AGENT)
    model.script(call("pay", amount=5), "Paid.")
    approve(server, server.send("Pay")["id"])
    server.config += webhook.table()
    assert settle(server.restart(), webhook) == []


def test_a_flood_of_problems_ends_in_one_alert_that_says_so(start_server, webhook):
    wait_for_time_left(HOUR, 60)
    server = start_server(webhook.table())
    plant(server, *(failed(f"t{n}", "Fault " + "x" * n) for n in range(1, 31)))
    webhook.wait_for("more problems")
    wait_until(lambda: len(webhook.taken) >= 21, "the alerts that were queued before it")
    assert len(webhook.saying("New problem")) == 20
