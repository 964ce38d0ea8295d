"""Many tests at once, of turns or of a CSV of questions."""

import io
import zipfile

import tomllib

from support import call
from support.agents import refusal

from .suite import JUDGE, add_score, by_case, is_for_judge, ruling, send_outside_turn

QUESTIONS = """\
name,question,expected,answer_lacks,judge,user_id,topic
Order,"Where is order 7, please?",Right,sorry,It is polite.,u1,orders
order,"Two
lines",Right,,,,
../../up,Hi,,,,,
,你好,Wrong,,,,
"""


def read(folder):
    return {path.stem: tomllib.loads(path.read_text()) for path in folder.iterdir()}


def test_a_filter_or_a_selection_is_saved_as_a_zip_with_a_file_for_each_turn(serve, model):
    model.respond(lambda _: "Order 7 has shipped.")
    server = serve()
    ids = [server.send(text, f"c{at}")["id"] for at, text in enumerate(["Where?", "Where?", "../..", "Other"])]
    server.post_spans({"turn_id": "running", "id": "root", "kind": "agent", "status": "running"})
    add_score(server, ids[0], "helpful", 0, comment="Wrong order.")

    def saved(**filters):
        archive = zipfile.ZipFile(io.BytesIO(server.http.get("/api/v1/tests", params=filters).content))
        return {name: archive.read(name).decode() for name in archive.namelist()}

    files = saved(id=[*ids[:3], "running"])
    assert files.pop("left-out.txt").startswith("running: ")
    assert sorted(tomllib.loads(text)["message"] for text in files.values()) == ["../..", "Where?", "Where?"]
    assert not any("/" in name or name.startswith((".", "-")) for name in files)

    [(name, disliked)] = saved(**{"score.helpful": "0"}).items()
    assert files[name] == disliked == server.http.get(f"/api/v1/turns/{ids[0]}/test").text
    expects_words = {name: bool(tomllib.loads(text)["expect"]["answer_contains"]) for name, text in files.items()}
    assert expects_words == {**dict.fromkeys(files, True), name: False} and "Wrong order." in disliked

    assert "no turn matches" in refusal(server.http.get("/api/v1/tests?user=nobody"), 404)
    assert "none of these turns" in refusal(server.http.get("/api/v1/tests?id=running"), 409)
    assert "relase" in refusal(server.http.get("/api/v1/tests?relase=1"), 400)


def test_saved_turns_of_any_sender_run_and_an_edited_file_is_kept(serve, suite, model, tools, cli):
    model.respond(lambda it: "Order 7 is in the van." if it.messages[-1]["role"] == "tool" else call("lookup", id="7"))
    server = serve()
    server.send("Where is it?")
    send_outside_turn(server, 1, "Where is order 7?")
    assert cli("save-tests", "cases", "--url", server.url).stdout == "Saved 2 new tests in cases\n"
    suite.configure(server.config)
    assert list(by_case(suite.json("--agent", "helper"), "passed").values()) == [1, 1]
    assert len(tools.runs) == 1

    [edited] = suite.folder.glob("where-is-it-*.toml")
    edited.write_text("# Mine")
    server.send("And order 8?", "c2")
    server.stop()
    again = cli("save-tests", "cases", "--data-dir", server.data_dir, "--where", "tool=lookup")
    assert again.stdout == "Saved 1 new test in cases\n" and edited.name in again.stderr
    assert edited.read_text() == "# Mine"


def test_a_csv_of_questions_becomes_tests_that_run(suite, model, cli):
    (suite.directory / "questions.csv").write_text(QUESTIONS)
    result = cli("save-tests", "cases", "--csv", "questions.csv")
    assert result.stdout == "Saved 4 new tests in cases\n" and "`topic`" in result.stderr
    tests = read(suite.folder)
    assert tests["order"] == {
        "agent": "helper",
        "message": "Where is order 7, please?",
        "user_id": "u1",
        "expect": {"answer_contains": ["Right"], "answer_lacks": ["sorry"], "judge": ["It is polite."]},
    }
    assert (tests["order-2"]["message"], tests["up"]["message"]) == ("Two\nlines", "Hi")
    model.respond(lambda request: ruling(True) if is_for_judge(request) else "Right")
    assert list(by_case(suite.json("--judge-model", JUDGE, exits=1), "passed").values()) == [1, 1, 1, 0]

    (suite.directory / "excel.csv").write_text("\ufeff" + QUESTIONS.replace(",", ";"), newline="\r\n")
    cli("save-tests", "excel", "--csv", "excel.csv")
    tests["order"]["message"] = "Where is order 7; please?"
    assert read(suite.directory / "excel") == tests


def test_an_unclear_csv_is_refused_with_its_line_and_nothing_is_written(cli, tmp_path):
    for text, cause in [
        ("Where is it?\nHi\n", "`question`"),
        ("question,judge\nHi,Polite\nHello, you,Polite\n", "line 3 has more cells"),
        ("question,judge\nHi,Polite\n\n,Polite\n", "line 4 has no question"),
        ('question,judge\n"Hi,Polite\nBye,Brief\n', "line 2 is never closed"),
    ]:
        (tmp_path / "questions.csv").write_text(text)
        result = cli("save-tests", "cases", "--csv", "questions.csv")
        assert result.returncode == 1 and cause in result.stderr
    assert not (tmp_path / "cases").exists()
