"""Scores and notes on turns and steps."""

import csv
import io
from concurrent.futures import ThreadPoolExecutor

from opentelemetry.exporter.otlp.proto.http.log_exporter import OTLPLogExporter
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.logs import LoggerProvider
from opentelemetry.sdk.logs.export import SimpleLogRecordProcessor
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor

from support import wait_until
from support.agents import column, refusal
from support.traces import at, native, pick

from .suite import add_score

SECRET = "sk-proj-Zq81mXv0Lr52Tt9aBc34De56Fg78"
EVALUATION = "gen_ai.evaluation.result"


def send(server, *turn_ids):
    server.post_spans(*(native(id, *step) for id in turn_ids for step in [("root", "agent"), ("find", "tool")]))


def scores(server, turn_id, *keys):
    return [pick(score, *keys) for score in server.turn(turn_id)["scores"]]


def assert_finds(server, expected, **filters):
    def found():
        return sorted(column(server.turns(**filters), "id")) == expected

    wait_until(found, f"{filters} to find {expected}", 5)


def test_a_score_is_kept_replaced_by_its_author_and_removed(database, server):
    send(server, "t1")
    first = add_score(server, "t1", "helpful", 1, author="u1")
    assert server.turn("t1")["scores"] == [first]
    assert add_score(server, "t1", "helpful", False, author="u1", comment="On second thought")["id"] == first["id"]
    add_score(server, "t1", "helpful", 1, author="u2")
    add_score(server, "t1", "helpful", 0.25, author="u1", span_id="find")
    for _ in range(2):
        add_score(server, "t1", "tone", "curt")
    for comment in ["One note", "Another"]:
        add_score(server, "t1", "note", author="u1", comment=comment)

    send(server, "t1")
    server.restart(kill=True)
    assert scores(server, "t1", "name", "value", "author", "span_id", "comment") == [
        ("helpful", 0, "u1", None, "On second thought"),
        ("helpful", 1, "u2", None, None),
        ("helpful", 0.25, "u1", "find", None),
        ("tone", "curt", None, None, None),
        ("note", None, "u1", None, "One note"),
        ("note", None, "u1", None, "Another"),
    ]
    assert server.turns()[0]["scores"] == server.turn("t1")["scores"]

    path = f"/api/v1/turns/t1/scores/{first['id']}"
    assert server.http.delete(path).status_code == 204
    assert "no such score" in refusal(server.http.delete(path), 404)
    assert first["id"] not in column(server.turn("t1")["scores"], "id")
    assert_finds(server, [], **{"score.helpful": "0"})


def test_a_score_waits_for_its_turn_and_goes_with_it(database, server):
    add_score(server, "t1", "helpful", 1, author="u1")
    add_score(server, "t1", "helpful", 0, author="u1")
    assert (server.turns(), server.http.get("/api/v1/turns/t1").status_code) == ([], 404)
    server.restart(kill=True)
    server.post_spans(native("t1", "root", "agent", conversation_id="c1"))
    assert scores(server, "t1", "name", "value") == [("helpful", 0)]
    assert_finds(server, ["t1"], **{"score.helpful": "0"})

    assert server.http.delete("/api/v1/conversations/c1").is_success
    send(server, "t1")
    assert server.turn("t1")["scores"] == []
    assert_finds(server, [], **{"score.helpful": "0"})


def test_no_score_is_lost_when_it_comes_together_with_its_turn(database, server):
    ids = [f"t{number}" for number in range(20)]
    with ThreadPoolExecutor(8) as pool:
        work = [(pool.submit(add_score, server, id, "helpful", 1), pool.submit(send, server, id)) for id in ids]
    assert all(scoring.result() and not sending.exception() for scoring, sending in work)
    assert [scores(server, id, "value") for id in ids] == [[(1,)]] * len(ids)


def test_scores_filter_the_list_and_add_up_in_insights(database, server):
    send(server, "bad", "good", "noted", "unscored")
    add_score(server, "bad", "helpful", 0)
    add_score(server, "good", "helpful", 1.0)
    add_score(server, "bad", "Fits the question?", 9, span_id="find")
    add_score(server, "good", "Fits the question?", 10.5)
    add_score(server, "bad", "tone", "<curt")
    add_score(server, "noted", "helpful", comment="Cannot tell.")

    assert_finds(server, ["bad"], **{"score.helpful": "0"})
    assert_finds(server, ["good"], **{"score.helpful": "1"})
    assert_finds(server, ["good"], **{"score.helpful": "1.0"})
    assert_finds(server, ["bad"], **{"score.helpful": "<1"})
    assert_finds(server, ["good"], **{"score.Fits the question?": ">9"})
    assert_finds(server, ["bad"], **{"score.Fits the question?": [">=9", "<10"]})
    assert_finds(server, ["bad"], **{"score.tone": "=<curt"})
    assert_finds(server, ["bad"], has="score.tone")
    assert_finds(server, ["good", "noted", "unscored"], lacks="score.tone")

    insights = server.get("/api/v1/insights", group_by="score.helpful", to=at(60), **{"from": at(-60)})
    means = {score["name"]: score["mean"] for score in insights["total"]["scores"]}
    assert means == {"helpful": 0.5, "Fits the question?": 9.75}
    assert {group["name"]: group["turns"] for group in insights["groups"]}.items() >= {"0": 1, "1": 1}.items()


def test_a_bad_score_is_refused_with_its_cause(server):
    send(server, "t1")
    for body, cause in [
        ({"name": " ", "value": 1}, "needs a `name`"),
        ({"value": 1}, "name"),
        ({"name": "n"}, "needs a `value` or a `comment`"),
        ({"name": "n", "value": [1]}, "a number or a text"),
        ({"name": "n", "score": 1}, "score"),
        ({"name": "n" * 201, "value": 1}, "`name` has at most 200"),
        ({"name": "n", "value": "é" * 201}, "`value` has at most 200"),
        ({"name": "n", "comment": "c" * 10_001}, "`comment` has at most 10000"),
    ]:
        assert cause in refusal(server.http.post("/api/v1/turns/t1/scores", json=body), 400)
    huge = b'{"name": "n", "value": 1e999}'
    answer = server.http.post("/api/v1/turns/t1/scores", content=huge, headers={"Content-Type": "application/json"})
    assert "a number or a text" in refusal(answer, 400)
    assert server.turn("t1")["scores"] == []


def test_text_that_a_database_cannot_hold_does_not_stop_a_score(database, server):
    add_score(server, "t1", "ear\0ly", "a\0b", comment="c\0d", author="e\0f")
    send(server, "t1")
    add_score(server, "t1", "la\0te", "a\0b")
    add_score(server, "t1", "large", 10**30)
    assert_finds(server, ["t1"], **{"score.large": ">1"})
    assert len(server.turn("t1")["scores"]) == 3


def test_a_turn_with_200_scores_takes_only_replacements(server):
    send(server, "here")
    for turn_id in ["here", "to come"]:
        with ThreadPoolExecutor(8) as pool:
            list(pool.map(lambda number, id=turn_id: add_score(server, id, "vote", 1, author=f"u{number}"), range(200)))
        answer = server.http.post(f"/api/v1/turns/{turn_id}/scores", json={"name": "more", "value": 1})
        assert answer.is_client_error and "200 scores" in answer.text
    add_score(server, "here", "vote", 0, author="u0")
    send(server, "to come")
    assert sorted(scores(server, "here", "value")) == [(0,)] + [(1,)] * 199
    assert len(server.turn("to come")["scores"]) == 200


def test_a_secret_in_a_score_is_never_stored(server):
    send(server, "here")
    for turn_id in ["here", "to come"]:
        stored = add_score(server, turn_id, f"name {SECRET}", SECRET, comment=f"It said {SECRET}", author=SECRET)
        assert SECRET not in str(stored) and stored["comment"] == "It said sk-[redacted]"
    assert not any(SECRET.encode() in file.read_bytes() for file in server.data_dir.iterdir() if file.is_file())


def test_viewers_hear_of_a_score_and_of_its_removal(server):
    send(server, "t1")
    events = server.events()
    stored = add_score(server, "t1", "helpful", 0)
    events.until(lambda event: event.name == "turn" and event.data["scores"] == [stored])
    server.http.delete(f"/api/v1/turns/t1/scores/{stored['id']}")
    assert events.until(lambda event: event.name == "turn")[-1].data["scores"] == []


def test_the_ingest_token_gives_scores_but_cannot_remove_them(start_server):
    server = start_server(env={"AGENT_STEPS_TOKEN": "f" * 24, "AGENT_STEPS_INGEST_TOKEN": "i" * 24})
    send(server, "t1")
    path, body, ingest = "/api/v1/turns/t1/scores", {"name": "n", "value": 1}, {"Authorization": "Bearer " + "i" * 24}
    assert server.anonymous.post(path, json=body).status_code == 401
    stored = server.anonymous.post(path, json=body, headers=ingest).json()
    assert server.anonymous.delete(f"{path}/{stored['id']}", headers=ingest).status_code in (401, 403)
    assert server.anonymous.get("/api/v1/evals", headers=ingest).status_code in (401, 403)
    assert server.turn("t1")["scores"] == [stored]


def test_scores_travel_through_export_and_import(start_server):
    source, target, otlp_target = start_server(), start_server(), start_server()
    send(source, "t1")
    add_score(source, "t1", "helpful", 0, author="u1", comment="Wrong order.")
    add_score(source, "t1", "tone", "curt", span_id="find")
    add_score(source, "t1", "note", comment="Look again.")

    def export(format):
        return source.http.get("/api/v1/export", params={"format": format})

    file = export("jsonl").content
    for _ in range(2):
        target.post("/api/v1/import", file)
    assert target.turn("t1")["scores"] == source.turn("t1")["scores"]
    assert_finds(target, ["t1"], **{"score.tone": "curt"})

    add_score(target, "t1", "helpful", 1, author="u1")
    target.post("/api/v1/import", file)
    assert scores(target, "t1", "value")[0] == (1,)

    otlp_target.post("/api/v1/import", export("otlp").content)
    [turn] = otlp_target.turns()
    assert scores(otlp_target, turn["id"], "name", "value") == scores(source, "t1", "name", "value")

    [row] = csv.DictReader(io.StringIO(export("csv").text))
    assert "helpful" in row["scores"] and "curt" in row["scores"]
    assert all("Wrong order." in export(format).text for format in ["html", "markdown"])


def test_opentelemetrys_evaluation_events_become_scores(server):
    traces, logs = TracerProvider(), LoggerProvider()
    traces.add_span_processor(SimpleSpanProcessor(OTLPSpanExporter(f"{server.url}/v1/traces")))
    logs.add_log_record_processor(SimpleLogRecordProcessor(OTLPLogExporter(f"{server.url}/v1/logs")))

    def result(name, **fields):
        attributes = {f"gen_ai.evaluation.{key.replace('_', '.')}": value for key, value in fields.items()}
        return {"gen_ai.evaluation.name": name, **attributes}

    def log(attributes, **options):
        logs.get_logger("tests").emit(event_name=EVALUATION, attributes=attributes, **options)

    attributes = {"gen_ai.operation.name": "chat", "gen_ai.request.model": "gpt-4o"}
    with traces.get_tracer("tests").start_as_current_span("chat", attributes=attributes) as span:
        for _ in range(2):
            log(result("relevance", score_value=4.0, explanation="On topic."))
        log({**result("safety"), "error.type": "timeout"})
        span.add_event(EVALUATION, result("tone", score_label="polite"))
    traces.shutdown()
    logs.shutdown()

    [turn] = server.turns()
    span_id = f"{span.context.span_id:016x}"
    assert sorted(scores(server, turn["id"], "name", "value", "comment", "span_id")) == [
        ("relevance", 4, "On topic.", span_id),
        ("safety", None, "The evaluation failed: timeout.", span_id),
        ("tone", "polite", None, span_id),
    ]
    assert len(server.turn(turn["id"])["spans"]) == 1
