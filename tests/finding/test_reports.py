"""Turns as one HTML or Markdown file."""

import re
from html.parser import HTMLParser

from finding.turns import llm, plant, tool, turn

MARKUP = (
    '</pre></summary><script src="https://a.example/s.js"></script><img src=x onerror=alert(1)> &amp; '
    "![i](https://a.example/i.png) `one` ```\n```\n# Heading\n````\n<b>bold</b>"
)
OWN_TAGS = {"html", "meta", "title", "style", "main", "article", "h1", "h2", "h3", "dl", "dt", "dd", "pre", "details"}
PIXEL = {"mime_type": "image/png", "data": "iVBORw0KGgo="}


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.text = [], ""
        self.feed(html)

    def handle_starttag(self, tag, attrs):
        self.tags.append((tag, dict(attrs)))

    def handle_data(self, data):
        self.text += data


def export(server, format, **filters):
    response = server.http.get("/api/v1/export", params={"format": format, **filters})
    assert response.status_code == 200 and response.headers["content-type"].startswith(f"text/{format}")
    assert response.headers["content-disposition"].startswith("attachment")
    return response.text


def plant_everywhere(server, id, text, **fields):
    labels = dict.fromkeys(["name", "input", "output", "release", "user_id", "prompt", "agent"], text)
    steps = [
        llm("call", text, text, model=text, thought=text),
        tool("tool", {text: text}, name=text, input=text, note=text, **fields),
        tool("broken", None, status="error", error=text),
    ]
    plant(server, turn(id, *steps, tags=[text], metadata={"key": text, text[:90]: 1}, **labels))
    server.post(f"/api/v1/turns/{id}/scores", {"name": text[:40], "comment": text, "author": text[:40]})


def test_a_report_tells_the_whole_turn_and_holds_only_the_chosen_ones(store):
    long = "word " * 3000 + "THE END"
    steps = [llm("call", "Refund in dollars."), tool("refund", {"error": "declined"}, input={"amount": 8450})]
    labels = {"release": "1.5", "user_id": "u7", "tags": ["beta"], "metadata": {"plan": "pro"}}
    plant(store, turn("told", *steps, output=long, **labels), turn("second", release="1.5"), turn("left-out"))
    store.post("/api/v1/turns/told/scores", {"name": "helpful", "value": 0, "comment": "Far too much"})
    html = export(store, "html", release="1.5")
    for text in [Page(html).text, export(store, "markdown", release="1.5")]:
        wanted = ["second", "u7", "beta", "meta.plan", "Refund in dollars.", "8450", "Error in the result", long]
        assert [part for part in [*wanted, "Far too much"] if part not in text] == [] and "left-out" not in text
    assert [tag for tag, attributes in Page(html).tags if "open" in attributes] == ["details"]
    assert html.rstrip().endswith("</html>") and export(store, "html", release="none").rstrip().endswith("</html>")


def test_html_runs_nothing_loads_nothing_and_shows_markup_as_text(store):
    images = [
        PIXEL,
        {"mime_type": "image/png", "data": 'x" onerror="alert(1)'},
        {"mime_type": "text/html", "data": "eA=="},
    ]
    plant_everywhere(store, "html", MARKUP, images=images)
    page = Page(export(store, "html", turn="html"))
    assert {tag for tag, _ in page.tags} == OWN_TAGS | {"summary", "b", "span", "img"}
    names = {name for _, attributes in page.tags for name in attributes}
    assert names <= {"lang", "charset", "http-equiv", "content", "name", "style", "class", "open", "alt", "src"}
    sources = [attributes["src"] for _, attributes in page.tags if "src" in attributes]
    assert f"data:image/png;base64,{PIXEL['data']}" in sources and all(it.startswith("data:image/") for it in sources)
    assert any("default-src 'none'" in attributes.get("content", "") for _, attributes in page.tags)
    assert page.text.count(MARKUP) >= 10


def test_markdown_keeps_all_of_a_turns_text_inside_code(store):
    plant_everywhere(store, "markdown", MARKUP)
    text = export(store, "markdown", turn="markdown")
    outside = re.sub(r"^(`{3,})text\n.*?^ {0,3}\1`*$", "", text, flags=re.M | re.S)
    outside = re.sub(r"(?<!`)(`+)(?!`).*?(?<!`)\1(?!`)", "", outside)
    assert set(re.findall(r"[^\s#›:-]+", outside)) == {"Steps"}
    assert text.count(MARKUP) >= 6


def test_reports_and_csv_hold_no_secret(start_server):
    server = start_server(env={"SHOP_API_KEY": "hunter-of-lamps"})
    plant_everywhere(server, "t", "say hunter-of-lamps")
    for format in ["html", "markdown", "csv"]:
        text = export(server, format)
        assert "[redacted]" in text and re.findall(".*hunter.*", text) == [], format
