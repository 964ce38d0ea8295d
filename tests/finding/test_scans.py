"""Searches that must read spans, and totals too large to count."""

import pytest

from finding.turns import HAY, SLOW_PHRASES, found, page, plant, tool, total, turn
from support import wait_until
from support.operating import raw_request, root

TURNS = 200


@pytest.fixture(scope="module")
def haystack(store):
    plant(store, *(turn(f"hay{n}", tool("read", HAY), project="hay") for n in range(TURNS)))


def progress(store, job):
    return store.post("/ui/scan_progress", {"job": job})


@pytest.mark.parametrize("route", ["turns", "insights"])
def test_a_scan_shows_progress_lets_spans_in_and_ends_when_its_reader_leaves(store, haystack, route):
    request = f"GET /api/v1/{route}?project=hay&job={route}&{SLOW_PHRASES} HTTP/1.1\r\nHost: localhost\r\n\r\n"
    with raw_request(store, request):
        wait_until(lambda: (progress(store, route) or {}).get("read"), "the scan to get under way")
        plant(store, turn(route, tags=[route]))
        assert found(store, ("tag", route)) == {route}
        seen = [progress(store, route)]
        assert seen[0]["candidates"] == TURNS and seen[0]["found"] == seen[0]["read"]

    def has_ended():
        seen.append(progress(store, route))
        return seen[-1] is None

    wait_until(has_ended, "the scan to end")
    assert seen[-2]["read"] < TURNS / 2


def test_a_phrase_ignores_case_and_signs_and_never_spans_two_values(store):
    outputs = {
        "plain": "The Card, was-declined.",
        "apart": ["the card", "was declined"],
        "reordered": "declined card was",
    }
    plant(store, *(turn(id, tool("pay", output), project="phrases") for id, output in outputs.items()))
    own = ("project", "phrases")
    assert found(store, own, ("phrase", "card was declined")) == {"plain"}
    assert found(store, own, ("without", "card was declined")) == {"apart", "reordered"}
    assert found(store, own, ("phrase", "ard was")) == set()
    assert "was-declined" in page(store, [own, ("phrase", "card was declined")])["turns"][0]["match"]


def test_a_total_above_ten_thousand_is_an_estimate_that_says_so(server):
    for part in range(0, 14_000, 3500):
        plant(server, [root(f"t{n}", release="1", project="shop", input="parcel") for n in range(part, part + 3500)])
    assert total(server, []) == 14_000
    for pair in [("release", "1"), ("project", "shop"), ("q", "parcel")]:
        listed = page(server, [pair, ("limit", 1)])
        assert listed["total_is_estimate"] and listed["total"] == pytest.approx(14_000, rel=0.1), pair
