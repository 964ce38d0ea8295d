import pytest

from agent_steps._masks import MASK, unmask

URL, SHOWN_URL = "/a?key=abc&page=1", f"/a?key={MASK}&page=1"
ROWS, SHOWN_ROWS = [{"id": 1, "key": "a"}, {"id": 2, "key": "b"}], [{"id": 1, "key": MASK}, {"id": 2, "key": MASK}]


@pytest.mark.parametrize(
    ("original", "shown", "edited", "expected"),
    [
        ("s3cret", MASK, MASK, "s3cret"),
        (4111111111111111, MASK, MASK, 4111111111111111),
        ("s3cret", MASK, "typed", "typed"),
        ("use sk-abc now", f"use sk-{MASK} now", f"try sk-{MASK} later", "try sk-abc later"),
        (URL, SHOWN_URL, f"/a?key={MASK}&page=2", "/a?key=abc&page=2"),
        (URL, SHOWN_URL, f"/a?key={MASK}", "/a?key=abc"),
        ("key=a&sig=b", f"key={MASK}&sig={MASK}", f"sig={MASK}&key={MASK}", "sig=b&key=a"),
        (["a", "b"], [MASK, MASK], [MASK, "c"], ["a", "c"]),
        (ROWS, SHOWN_ROWS, SHOWN_ROWS[1:], ROWS[1:]),
        (ROWS, SHOWN_ROWS, [SHOWN_ROWS[0], {"id": 3, "key": MASK}], [ROWS[0], {"id": 3, "key": "b"}]),
        (f"a {MASK} file", f"a {MASK} file", f"a {MASK} page", f"a {MASK} page"),
    ],
)
def test_a_mask_left_in_an_edit_becomes_the_original_value(original, shown, edited, expected):
    assert unmask(edited, shown, original) == expected


@pytest.mark.parametrize(
    ("original", "shown", "edited"),
    [
        ({"a": "s3cret"}, {"a": MASK}, {"b": MASK}),
        (["a", "b"], [MASK, MASK], [MASK]),
        ("sk-a or sk-b", f"sk-{MASK} or sk-{MASK}", f"only sk-{MASK}"),
    ],
)
def test_a_mask_of_unclear_meaning_is_refused(original, shown, edited):
    with pytest.raises(ValueError, match="unclear"):
        unmask(edited, shown, original)
