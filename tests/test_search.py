"""Finding turns by words, on both databases."""

import random

import pytest

from support import wait_until
from support.operating import connect
from support.traces import native

TURNS = {
    "english": [native("english", "root", "handler", input="Where is my Parcel?", output="It left the warehouse.")],
    "chinese": [native("chinese", "root", "handler", input="我的订单什么时候发货", output="明天发货ABC123")],
    "others": [native("others", "root", "handler", input="Où est le CAFÉ? Привет мир 배송 조회 मेरा ऑर्डर 🚚")],
    "tool": [
        native("tool", "root", "handler", input="Look it up"),
        native("tool", "lookup", "tool", input={"deep": [{"sku": "ZX-4471"}]}, output={"total": 90210}),
        native("tool", "refund", "tool", status="error", error="The gateway refused the parcel"),
    ],
}
ODD = [
    *["'", '"', '"unclosed', "*", "a*", "(", ")", "-", "^", "%", "_", "\\", "&", "|", "!", ":", "a:b", "<->", "\0"],
    *["AND", "OR NOT", "NEAR(a b)", "x" * 3000, "word " * 500, "\u200b", "\u0301", "İ", "ß", "\U0010ffff"],
]


@pytest.fixture
def server(database, server):
    server.post_spans(*(span for spans in TURNS.values() for span in spans))
    for words in ["warehouse", "订单", "привет", "gateway"]:
        wait_until(lambda words=words: server.turns(q=words), f"{words} to be indexed")
    return server


def wait_until_indexed(server):
    """A search waits only so long for the index, which a busy machine may not finish in that time."""
    stored = server.get("/api/v1/stats")["turns"]
    wait_until(lambda: server.get("/api/v1/insights")["total"]["turns"] == stored, "every turn to be indexed")


def found(server, words):
    return {turn["id"] for turn in server.turns(q=words)}


def test_words_are_found_in_inputs_outputs_and_errors_in_any_script(server):
    expected = {
        "parcel": {"english", "tool"},
        "PARCEL warehouse": {"english"},
        "wareh": {"english"},
        "parcel unicorn": set(),
        "zx-4471": {"tool"},
        "90210": {"tool"},
        "9021": set(),
        "refused": {"tool"},
        "订单": {"chinese"},
        "货": {"chinese"},
        "什么时候": {"chinese"},
        "单订": set(),
        "abc123": {"chinese"},
        "café": {"others"},
        "ПРИВЕТ": {"others"},
        "배송": {"others"},
        "ऑर्डर": {"others"},
        "🚚": {"others"},
        '"parcel" (warehouse)*': {"english"},
    }
    assert {words: found(server, words) for words in expected} == expected


def test_the_match_is_shown_even_from_deep_in_a_step(server):
    assert server.turns(q="gateway")[0]["match"] == "The gateway refused the parcel"
    assert "ZX-4471" in server.turns(q="4471")[0]["match"]
    assert "订单" in server.turns(q="订单")[0]["match"]


def test_no_input_is_a_syntax_error(server):
    statuses = {words: server.http.get("/api/v1/turns", params={"q": words}).status_code for words in ODD}
    assert statuses == dict.fromkeys(ODD, 200)
    for name in ["project", "conversation", "tool"]:
        assert server.turns(**{name: "a\0'%"}) == []
    assert len(found(server, "  ")) == len(TURNS)


def test_text_that_arrives_later_is_found_too(server):
    server.post_spans(native("english", "late", "tool", output="signed by the neighbour"))
    assert wait_until(lambda: found(server, "neighbour warehouse")) == {"english"}


def test_a_deleted_conversation_is_gone_from_everywhere(server):
    for turn, conversation in [("a", "private/1"), ("b", "private/1"), ("c", "kept")]:
        server.post_spans(native(turn, "root", "handler", input="a confidential matter", conversation_id=conversation))
    wait_until(lambda: found(server, "confidential") == {"a", "b", "c"})
    assert server.http.delete("/api/v1/conversations/private%2F1").json() == {"deleted_turns": 2}

    # A new turn may take a deleted one's place in the store, and must not inherit its words.
    server.post_spans(native("d", "root", "handler", input="fresh"))
    wait_until(lambda: found(server, "fresh"))
    assert found(server, "confidential") == {"c"}
    assert server.http.get("/api/v1/turns/a").status_code == 404
    assert server.http.get("/api/v1/export").text.count('"private/1"') == 0
    assert server.get("/api/v1/stats")["turns"] == server.get("/api/v1/insights")["total"]["turns"] == len(TURNS) + 2
    assert server.http.delete("/api/v1/conversations/private%2F1").status_code == 404


def test_a_pasted_id_finds_its_turn_or_its_conversation(server):
    server.post_spans(native("4bf9-2f35", "root", "handler", conversation_id="parcel"))
    assert found(server, " 4bf9-2f35 ") == {"4bf9-2f35"}
    assert found(server, "parcel") == {"4bf9-2f35", "english", "tool"}


def test_paging_through_a_common_word_misses_no_turn_whatever_order_they_came_in(server):
    numbers = random.Random(1).sample(range(1200), 1200)
    words = {"often": 2, "sometimes": 40, "seldom": 700}

    def turn(number):
        text = " ".join(word for word, step in words.items() if number % step == 0)
        # Several turns share each start, and all are newer than those of the fixture.
        return native(f"n{number}", "root", "handler", 100 + number // 7, 1000, input=f"filler {text}")

    server.post_spans(*map(turn, numbers))
    wait_until_indexed(server)
    for word, step in words.items():
        ids, page = [], {"next_cursor": ""}
        while page["next_cursor"] is not None:
            page = server.get("/api/v1/turns", q=word, cursor=page["next_cursor"])
            ids += [int(turn["id"][1:]) for turn in page["turns"]]
        assert sorted(ids) == list(range(0, 1200, step))
        assert [number // 7 for number in ids] == sorted((number // 7 for number in ids), reverse=True)


@pytest.mark.parametrize("count", [3, 127, 128, 129, 400])
def test_a_prefix_finds_every_word_it_starts_however_many_there_are(server, count):
    words = ["tickét", "tick订", *(f"tick{number}x" for number in range(count - 2))]
    server.post_spans(*(native(word, "root", "handler", input=word) for word in [*words, "tic", "ticl"]))
    wait_until_indexed(server)
    assert {turn["id"] for turn in server.turns(q="tick", limit=1000)} == set(words)


def test_a_turn_is_found_by_the_names_of_its_own_spans(server):
    server.post_spans(native("own", "root", "handler", name="convert"), native("own", "a", "other", name="get_rate"))
    assert found(server, "convert") == found(server, "get_rate") == {"own"}


def test_more_scripts_and_the_match_at_a_words_start(server):
    server.post_spans(native("more", "root", "handler", input="We start ⭐ in İstanbul 🇫🇷", output="Modern art"))
    assert [found(server, words) for words in ("⭐", "istanbul", "İSTANBUL", "🇫🇷")] == [{"more"}] * 4
    assert "İstanbul" in server.turns(q="İstanbul")[0]["match"]
    assert server.turns(q="art")[0]["match"] == "Modern art"


def test_a_damaged_turn_does_not_keep_later_ones_from_being_found(server):
    server.post_spans(native("damaged", "root", "handler", input="first"))
    with connect(server) as db:
        db.execute("UPDATE spans SET body = 'junk' WHERE key = (SELECT MAX(key) FROM spans)")
        db.execute("INSERT INTO unindexed SELECT MAX(key), 0, 1, 0 FROM turns WHERE true ON CONFLICT DO NOTHING")
        db.commit()
    server.post_spans(native("later", "root", "handler", input="second"))
    assert found(server, "second") == {"later"}
