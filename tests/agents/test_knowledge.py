"""search_knowledge over a folder."""

import pytest

from support import call
from support.agents import only

FILES = {
    "shop.md": "# Shop\n\nWe sell lamps.\n\n## Returns\n\nLamps are returned within 30 days.\n",
    "notes/bulbs.txt": "Bulbs for lamps last two years.",
    "zh.md": "# 帮助\n\n申请退款需要五天。",
    "prices.pdf": "zebra,5",
    ".draft.md": "zebra",
}


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "articles/notes").mkdir(parents=True)
    for name, text in FILES.items():
        (tmp_path / "articles" / name).write_text(text)
    return tmp_path / "articles"


@pytest.fixture
def search(serve, model, folder):
    server = serve('knowledge = "../articles"')

    def search(query):
        model.script(call("search_knowledge", query=query), "Done.")
        found = only(server, server.send("Go"), "knowledge")["output"]
        assert model.requests[-1].messages[-1]["content"] == found
        return found

    return search


def test_the_best_passage_comes_first_with_its_source(search):
    best, *others = search("How do I return a lamp?").split("\n\n---\n\n")
    assert best == "**Returns** `shop.md`\n\nLamps are returned within 30 days."
    assert any("`notes/bulbs.txt`" in other for other in others)


def test_a_chinese_word_is_found(search):
    assert "`zh.md`" in search("退款")


def test_hidden_files_and_other_types_are_left_out_and_edits_apply_at_once(search, folder):
    assert search("zebra") == search("")
    assert search("zebra").startswith("No passage matches.") and "prices.pdf" in search("zebra")
    (folder / "new.md").write_text("A zebra pattern.")
    assert "`new.md`" in search("zebra")


def test_a_match_at_the_end_of_a_very_long_line_is_in_the_result(search, folder):
    (folder / "long.txt").write_text("filler words " * 1000 + "the zebra sleeps")
    assert "zebra" in search("zebra")
