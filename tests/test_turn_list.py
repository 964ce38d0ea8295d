"""Filters, sorting and cursors, on both databases."""

import pytest

from support.generated import fill
from support.traces import at, native


def ids(server, **filters):
    return {turn["id"] for turn in server.turns(limit=1000, **filters)}


def pages(server, **filters):
    cursor = ""
    while cursor is not None:
        page = server.get("/api/v1/turns", limit=7, cursor=cursor, **filters)
        yield page["turns"]
        cursor = page["next_cursor"]


def test_each_filter_gives_exactly_its_turns(database, server):
    made = fill(server)

    def having(condition):
        return {turn.id for turn in made if condition(turn)}

    for name, value in {label for turn in made for label in turn.labels.items()}:
        assert ids(server, **{name: value}) == {turn.id for turn in made if turn.labels[name] == value}, name
    assert ids(server, model="gpt-4o") == having(lambda turn: any(c["model"] == "gpt-4o" for c in turn.calls))
    assert ids(server, tool="lookup") == having(lambda turn: any(t["name"] == "lookup" for t in turn.tools))
    assert ids(server, failed=True) == having(
        lambda turn: turn.labels["status"] == "error" or any("error" in tool for tool in turn.tools)
    )
    assert ids(server, **{"from": at(600), "to": at(3000)}) == having(lambda turn: 600 <= turn.start < 3000)
    assert ids(server, to="2026-03-01T21:10:00+09:00") == having(lambda turn: turn.start < 600)
    assert ids(server, project="shop", user="u1", q="generated", status="") == having(
        lambda turn: (turn.labels["project"], turn.labels["user"]) == ("shop", "u1")
    )


def test_pages_hold_every_turn_once_in_each_order(database, server):
    made = {turn.id: turn for turn in fill(server)}
    for sort, field in [("time", "start"), ("duration", "seconds"), ("cost", "cost")]:
        listed = [turn["id"] for page in pages(server, sort=sort) for turn in page]
        assert sorted(listed) == sorted(made), sort
        values = [round(getattr(made[id], field), 9) for id in listed]
        assert values == sorted(values, reverse=True), sort


def test_new_turns_do_not_shift_later_pages(database, server):
    made, listed = fill(server, 30), []
    for number, page in enumerate(pages(server)):
        listed += [turn["id"] for turn in page]
        server.post_spans(native(f"new{number}", "root", "handler", 100_000, 100_001))
    assert sorted(listed) == sorted(turn.id for turn in made)


@pytest.mark.parametrize("name", ["status", "sort", "from", "limit", "cursor"])
def test_a_bad_filter_is_named(server, name):
    response = server.http.get("/api/v1/turns", params={name: "nonsense"})
    assert response.status_code == 400 and name in response.json()["error"]
