"""search_knowledge over a folder."""

import pytest

from support import call
from support.agents import PNG, only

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


def test_each_row_of_a_table_names_its_columns_however_it_was_saved(search, folder):
    tables = [
        b'Item,Price\nZebra rug,"39,90"\nMat,5\n',
        "sep=;\r\nItem;Price\r\nZebra rug;39,90\r\n;\r\n".encode("utf-8-sig"),
        "Our prices\t\r\nItem\tPrice\r\nZebra rug\t39,90\r\n".encode("utf-16"),
    ]
    for table in tables:
        (folder / "rugs.csv").write_bytes(table)
        assert "Item: Zebra rug; Price: 39,90" in search("zebra"), table


def test_a_note_above_a_table_is_not_taken_for_its_header(search, folder):
    (folder / "rugs.csv").write_text("Exported,2026-01-01\n\nItem,Price,Town\nZebra rug,39.90,Lyon\nMat,5,Bonn\n")
    assert "Item: Zebra rug; Price: 39.90; Town: Lyon" in search("zebra")


def test_decimal_commas_do_not_split_a_table_that_has_semicolons(search, folder):
    (folder / "rugs.csv").write_text("Item;Price, net\nZebra rug;39,90\nMat;5,50\n")
    assert "Item: Zebra rug; Price, net: 39,90" in search("zebra")


def test_a_web_page_is_read_as_its_visible_text(search, folder):
    page = """<style>.okapi {}</style><script>okapi()</script><!-- okapi --><h2>Rugs &amp; mats</h2>
    <p>A <b>zebra</b> rug ships free if size < 3 and price > 20.</p><dl><dt>Pile</dt><dd>deep</dd></dl>"""
    (folder / "rugs.html").write_text(page)
    assert search("okapi").startswith("No passage matches.")
    assert search("zebra").startswith(
        "**Rugs & mats** `rugs.html`\n\nA zebra rug ships free if size < 3 and price > 20."
    )
    assert "`rugs.html`" in search("pile")


def test_every_file_that_is_skipped_is_named_with_its_cause(search, folder):
    (folder / "notes/photo.png").write_bytes(PNG)
    (folder / "picture.txt").write_bytes(PNG)
    (folder / "moved.md").symlink_to("gone.md")
    skipped = search("lamp").partition("These files were not searched:")[2]
    assert all(f"`{name}`: " in skipped for name in ("notes/photo.png", "picture.txt", "moved.md", "prices.pdf"))
