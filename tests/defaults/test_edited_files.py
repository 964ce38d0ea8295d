"""Configurations, saved tests and knowledge as editors save them. Each is read, or the cause is named."""

import pytest

from support import call
from support.agents import only

CONFIG = '[agents.helper]\nmodel = "demo"\ndescription = "Zürich desk"\n'
PASSING = 'agent = "support"\nmessage = "Hello from Zürich"\n[expect]\nstatus = "ok"\n'
FAILING = PASSING.replace('"ok"', '"error"')
ARTICLE = "# Offices\n\nOur office is in Zürich.\n\n# Returns\n\nLamps go back within a month.\n"


@pytest.mark.parametrize(
    "content",
    [
        b'agent="support"\nmessage="Hello"\nexpect.status="error"\n',
        FAILING.encode("utf-16"),
        FAILING.replace("\n", "\r").encode(),
    ],
    ids=["dotted keys", "UTF-16", "CR"],
)
def test_a_failing_test_in_a_folder_is_run_however_it_is_saved(cli, tmp_path, content):
    (tmp_path / "passing.toml").write_text(PASSING)
    (tmp_path / "failing.toml").write_bytes(content)
    result = cli("test", ".")
    assert result.returncode == 1 and "1 passed, 1 failed" in result.stdout
    assert "- error" in result.stdout


def test_a_test_that_cannot_be_read_fails_and_other_toml_files_are_skipped(cli, tmp_path):
    (tmp_path / "passing.toml").write_text(PASSING)
    (tmp_path / "pyproject.toml").write_text('[project]\nname = "shop"\n')
    (tmp_path / "other-agents.toml").write_text(CONFIG)
    (tmp_path / "western.toml").write_text(PASSING, "cp1252")
    result = cli("test", ".")
    assert result.returncode == 1 and "1 passed, 1 failed" in result.stdout
    assert "western.toml" in result.stdout and "save" in result.stdout.lower()


def test_a_configuration_in_utf16_is_read(server):
    server.stop()
    server.config_path.write_text(CONFIG, "utf-16")
    assert [agent["description"] for agent in server.start().get("/api/v1/agents")["agents"]] == ["Zürich desk"]


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (CONFIG.encode("cp1252"), ["utf-8", "save"]),
        (CONFIG.replace('"demo"', "“demo”").encode(), ["line 2", "curly"]),
        (CONFIG.replace("model = ", "model =\xa0").encode(), ["line 2", "no-break space"]),
        (CONFIG.encode() + rb'knowledge = "C:\Users\me\docs"', ["line 4", "single quotes"]),
        (CONFIG.encode() + b"redact = ['secret']", ["`redact`", "top"]),
        (rb'redact = ["\bsecret\b"]' + b"\n" + CONFIG.encode(), ["single quotes"]),
    ],
    ids=["Windows-1252", "curly quotes", "no-break space", "backslashes", "redact at the end", "backspace"],
)
def test_a_configuration_that_cannot_be_read_names_the_cause_and_the_cure(cli, tmp_path, content, words):
    (tmp_path / "agent-steps.toml").write_bytes(content)
    result = cli("chat", "Hello", "--data-dir", "data")
    assert result.returncode == 1
    assert [word for word in ["agent-steps.toml", *words] if word not in result.stderr.lower()] == [], result.stderr


def test_a_test_with_curly_quotes_names_the_cause(cli, tmp_path):
    (tmp_path / "t.toml").write_text(PASSING.replace('"ok"', "“ok”"))
    result = cli("test", "t.toml")
    assert result.returncode == 1 and "curly" in result.stdout


@pytest.fixture
def search(serve, model, tmp_path):
    """What the model is told when it searches a folder that holds one file."""

    def search(query, name, content):
        (tmp_path / "articles").mkdir()
        (tmp_path / "articles" / name).write_bytes(content)
        model.script(call("search_knowledge", query=query), "Done.")
        server = serve('knowledge = "../articles"')
        return only(server, server.send("Go"), "knowledge")["output"]

    return search


@pytest.mark.parametrize(
    "content", [ARTICLE.encode("utf-16"), ARTICLE.replace("\n", "\r").encode()], ids=["UTF-16", "CR"]
)
def test_knowledge_is_decoded(search, content):
    assert search("Zürich", "a.md", content) == "**Offices** `a.md`\n\nOur office is in Zürich."


@pytest.mark.parametrize(
    ("word", "encoding"), [("Zürich", "cp1252"), ("返品", "shift_jis")], ids=["Windows-1252", "Shift JIS"]
)
def test_knowledge_in_another_encoding_is_named(search, word, encoding):
    found = search(word, "offices.md", f"Office: {word}".encode(encoding))
    assert "offices.md" in found and "UTF-8" in found and "\ufffd" not in found


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.html", b"<html><body><h1>Offices</h1><p>We are in <b>Lisbon</b>.</p></body></html>"),
        ("a.rst", b"Offices\n=======\n\nWe are in Lisbon.\n"),
        ("a.csv", b"office,city\nmain,Lisbon\n"),
    ],
    ids=["html", "rst", "csv"],
)
def test_knowledge_in_other_text_formats_is_read(search, name, content):
    found = search("lisbon", name, content)
    assert name in found and "Lisbon" in found and "<b>" not in found


def test_knowledge_that_is_left_out_is_named(search):
    assert "handbook.pdf" in search("lisbon", "handbook.pdf", b"%PDF-1.7")


@pytest.mark.parametrize(
    ("text", "query"), [("Zu\u0308rich", "Z\xfcrich"), ("Z\xfcrich", "Zu\u0308rich")], ids=["text", "query"]
)
def test_knowledge_is_found_however_its_accents_are_composed(search, text, query):
    assert "`a.md`" in search(query, "a.md", f"We are in {text}.".encode())
