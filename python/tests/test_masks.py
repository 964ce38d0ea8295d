import pytest

from agent_steps._masks import MASK, unmask


@pytest.mark.parametrize(
    ("original", "edited", "expected"),
    [
        ("s3cret", MASK, "s3cret"),
        (4111111111111111, MASK, 4111111111111111),
        ("s3cret", "typed", "typed"),
        ("use sk-abc now", f"use sk-{MASK} now", "use sk-abc now"),
        ("use sk-abc now", f"try sk-{MASK} later", "try sk-abc later"),
        ("/a?key=abc&page=1", f"/a?key={MASK}&page=2", "/a?key=abc&page=2"),
        ("/a?key=abc&page=1", f"/a?key={MASK}", "/a?key=abc&page=1"),
        ({"auth": {"token": "abc"}, "n": 1}, {"auth": {"token": MASK}, "n": 2}, {"auth": {"token": "abc"}, "n": 2}),
        (["a", "b"], [MASK, MASK], ["a", "b"]),
        ([{"id": 1, "key": "a"}, {"id": 2, "key": "b"}], [{"id": 2, "key": MASK}], [{"id": 2, "key": "b"}]),
        ([{"n": 1, "key": "a"}], [{"n": 2, "key": MASK}], [{"n": 2, "key": "a"}]),
        (f"a {MASK} file", f"two {MASK} files", f"two {MASK} files"),
    ],
)
def test_a_mask_left_in_an_edit_becomes_the_original_value(original, edited, expected):
    assert unmask(edited, original) == expected


@pytest.mark.parametrize(
    ("original", "edited"),
    [({"a": "s3cret"}, {"b": MASK}), (["a", "b"], [MASK]), ("sk-a or sk-b", f"only sk-{MASK}")],
)
def test_a_mask_of_unclear_meaning_is_refused(original, edited):
    with pytest.raises(ValueError, match="unclear"):
        unmask(edited, original)
