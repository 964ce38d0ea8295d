"""A fork of a `command` turn runs the program again, and answers it from the recording up to the chosen step."""

import re

import pytest

from support import Call
from support.agents import act, column, decide, details, fork, only, refusal, steps
from support.providers import ANSWER, Reply, Whole

from .cases import each_api_alone, every_wire_alone, on_postgres, on_wires
from .hosts import PYTHON, Wire, source
from .programs.client import SYSTEM
from .reading import QUESTION, asks_for, results, said, the_turn

WRAPS = "print(chat().ask(message(), wrapped))"


def lookups(*ids):
    return [asks_for(Call("lookup", {"id": id})) for id in ids]


def reused(turn):
    return [bool(span.get("reused")) for span in steps(turn, "llm")]


def assert_ok(turn):
    __tracebackhide__ = True
    assert turn["status"] == "ok", turn["error"]
    return turn


@every_wire_alone
def test_an_edited_result_goes_in_and_earlier_calls_reach_no_model(install, server, upstream):
    upstream.script(*lookups("1", "2"), Reply(ANSWER), Reply("It is lost."))
    program = install()
    turn = server.send(QUESTION)

    forked = assert_ok(fork(server, steps(turn, "tool")[1], output={"status": "lost"}))
    assert (forked["forked_from"], forked["origin"], said(forked)) == (turn["id"], "program", (QUESTION, "It is lost."))
    assert (reused(forked), len(upstream.requests), forked["warnings"]) == ([True, True, False], 4, [])
    assert forked["input_tokens"] == 1000
    # The tools ran again and gave other results, which the model does not get.
    assert len(program.ran) == 4
    assert "lost" in upstream.requests[3].results[0]
    assert not re.search(r"run\W+[234]", str(upstream.requests[3].body))
    assert column(details(server, forked, "tool"), "output") == [{"order": "1", "run": 1}, {"status": "lost"}]
    assert server.turn(turn["id"])["spans"] == turn["spans"]


def test_the_edit_stays_in_every_later_request_and_later_tools_give_their_real_results(install, server, upstream):
    install()
    turn = server.send(QUESTION)
    upstream.script(*lookups("2", "3"))
    assert_ok(fork(server, steps(turn, "tool")[0], output={"status": "lost"}))
    assert [str(request.body).count("lost") for request in upstream.requests[2:]] == [1, 1, 1]
    assert re.search(r"run\W+4", upstream.requests[-1].results[0])


@on_wires(Wire("responses", True))
def test_a_program_that_chains_response_ids_can_be_forked(install, server, upstream):
    install("print(chat(chained=True).ask(message(), really))")
    turn = server.send(QUESTION)
    forked = assert_ok(fork(server, steps(turn, "tool")[0], output="Lost"))
    assert (reused(forked), upstream.requests[-1].results) == ([True, False], ["Lost"])


@on_postgres
def test_a_fork_from_a_model_call_makes_that_call_again(database, install, server, upstream):
    install()
    turn = server.send(QUESTION)
    forked = assert_ok(fork(server.restart(), steps(turn, "llm")[1]))
    assert (reused(forked), upstream.requests[2].body) == ([True, False], upstream.requests[1].body)


def test_a_fork_from_the_start_can_have_another_message_and_keeps_the_earlier_conversation(install, server, upstream):
    install('print(chat().ask(" / ".join(m["content"] for m in json.load(open(os.environ["AGENT_STEPS_MESSAGES"])))))')
    server.send("First")
    turn = server.send("Second")
    server.send("Third")
    forked = assert_ok(fork(server, steps(turn, "handler")[0], message="Other"))
    assert (reused(forked), forked["user_message"]) == ([False, False], "Other")
    assert upstream.requests[-1].said == [f"First / {ANSWER} / Other"]
    assert forked["conversation_id"] != turn["conversation_id"]


def test_another_message_is_refused_where_an_answer_to_the_old_one_would_be_reused(install, server):
    program = install()
    refusal(act(server, steps(server.send(QUESTION), "llm")[1], "fork", message="Other"), 400)
    assert len(program.ran) == 1


@each_api_alone
def test_other_instructions_rewrite_the_requests_from_the_step_on(install, server, upstream):
    install()
    turn = server.send(QUESTION)
    upstream.script(*lookups("2"))
    forked = assert_ok(fork(server, steps(turn, "llm")[1], instructions="Answer in French."))
    assert [request.system for request in upstream.requests] == [SYSTEM] * 2 + ["Answer in French."] * 2
    assert details(server, forked, "llm")[-1]["input"]["messages"][0]["content"] == "Answer in French."


def test_other_instructions_leave_sub_agents_and_judges_alone(install, server, upstream):
    install("""
        answer = chat().ask(message(), lambda _: chat(system="You research.", tools=()).ask("Find it"))
        print(chat(system="You judge.", tools=()).ask(answer))
    """)
    turn = server.send(QUESTION)
    assert_ok(fork(server, steps(turn, "llm")[0], instructions="New"))
    assert [request.system for request in upstream.requests[4:]] == ["New", "You research.", "New", "You judge."]


@pytest.mark.parametrize(
    ("wire", "model", "api"),
    [
        (Wire("chat", True), "gpt-4o", "chat"),
        (Wire("gemini", False), "gemini:gemini-3.5-pro", "gemini"),
        (Wire("chat", True), "anthropic:claude-sonnet-5", "anthropic"),
        (Wire("responses", True), "anthropic:claude-sonnet-5", "anthropic"),
        (Wire("anthropic", True), "openai:gpt-4o", "chat"),
        (Wire("anthropic", False), "gemini:gemini-3.5-flash", "gemini"),
        (Wire("gemini", True), "openai:gpt-4o", "chat"),
    ],
    ids=str,
)
def test_another_model_answers_from_the_step_on_in_the_programs_own_api(install, server, upstream, wire, model, api):
    install()
    turn = server.send(QUESTION)
    upstream.script(*lookups("2"), Reply("From the other model."))
    forked = assert_ok(fork(server, steps(turn, "llm")[1], model=model))
    name = model.rpartition(":")[2]
    assert [(request.api, request.model) for request in upstream.requests[2:]] == [(api, name)] * 2
    assert (forked["final_text"], steps(forked, "llm")[-1]["model"]) == ("From the other model.", name)
    if api != wire.api:
        assert "the-programs-own-credential" not in str(upstream.exchanges[2:])


@each_api_alone
def test_recorded_decisions_are_applied_again_and_not_asked_again(install, server, upstream):
    upstream.script(*lookups("1", "2", "3"))
    program = install()
    turn = server.send(QUESTION, step_mode=True)
    for choice in ({"input": {"id": "9"}}, {"decision": "reject"}, {"decision": "answer", "output": "By hand"}):
        turn = decide(server, steps(turn, "tool")[-1], **choice)

    forked = assert_ok(fork(server, steps(turn, "llm")[-1]))
    assert (program.ran, reused(forked)) == ([("lookup", {"id": "9"})] * 2, [True, True, True, False])
    # A fork may add a setting that lets Claude drop thinking that no longer fits.
    original, again = ({**request.body, "thinking": None} for request in upstream.requests[-2:])
    assert again == original
    assert column(steps(forked, "tool"), "status") == ["ok", "cancelled", "ok"]


def test_step_mode_holds_only_the_calls_after_the_step(install, server, upstream):
    program = install()
    turn = server.send(QUESTION)
    upstream.script(*lookups("2"))
    forked = fork(server, steps(turn, "llm")[1], step_mode=True)
    assert (column(steps(forked, "tool"), "status"), len(program.ran)) == (["ok", "paused"], 2)


def test_a_fork_of_a_fork_keeps_the_first_edit(install, server, upstream):
    install()
    turn = server.send(QUESTION)
    upstream.script(*lookups("2"))
    first = fork(server, steps(turn, "tool")[0], output="First edit")
    second = assert_ok(fork(server, steps(first, "tool")[1], output="Second edit"))
    assert reused(second) == [True, True, False]
    assert re.findall(r"\w+ edit", str(upstream.requests[-1].body)) == ["First edit", "Second edit"]


def test_a_call_that_failed_and_was_tried_again_is_replayed(install, server, upstream):
    upstream.script(Whole({"error": {"message": "Busy."}}, 503))
    install("""
        talk = chat()
        heard = talk.say(message())
        print(talk.finish(talk.call() if heard.error else heard))
    """)
    assert_ok(fork(server, steps(server.send(QUESTION), "tool")[0], output="Lost"))
    assert len(upstream.requests) == 4


@on_wires(Wire("chat", False), Wire("anthropic", True))
def test_a_request_that_differs_only_in_a_date_matches_and_the_turn_says_so(install, server, upstream):
    dated = 'print(chat(system="Today is {}. You work at a help desk.").ask(message(), really))'
    program = install(dated.format("2026-03-01 10:15"))
    turn = server.send(QUESTION)
    program.write(dated.format("2026-04-17 08:00"))
    forked = assert_ok(fork(server, steps(turn, "tool")[0], output="Lost"))
    assert (reused(forked), len(upstream.requests)) == ([True, False], 3)
    assert "2026-04-17" in " ".join(forked["warnings"])


@pytest.mark.parametrize(
    ("changed", "shown"),
    [
        ('chat(system="You are a pirate.").ask(message())', "You are a pirate."),
        ('chat().ask("Where is order 124?")', "124"),
        ('chat(tools=["lookup", "erase"]).ask(message())', "erase"),
    ],
    ids=["prompt", "number in the message", "tools"],
)
def test_a_request_that_was_not_recorded_fails_with_the_difference(install, server, upstream, changed, shown):
    program = install()
    turn = server.send(QUESTION)
    program.write(f"print({changed})")
    forked = fork(server, steps(turn, "tool")[0], output="Lost")
    assert (forked["status"], len(upstream.exchanges)) == ("error", 2)
    error = only(server, forked, "handler")["error"]
    assert re.search(r"^\s*- ", error, re.M) and re.search(rf"^\s*\+ .*{shown}", error, re.M), error


def test_of_two_recordings_that_both_differ_a_little_neither_is_guessed(install, server, upstream):
    upstream.respond(lambda request: Reply(f"For {request.system}"))
    dated = 'print([chat(system="Today is " + day).ask("Go") for day in {}], chat().ask("Last"))'
    program = install(dated.format(["2026-03-01", "2026-03-02"]))
    turn = server.send("Go")
    program.write(dated.format(["2026-05-05", "2026-05-06"]))
    assert (fork(server, steps(turn, "llm")[2])["status"], len(upstream.exchanges)) == ("error", 3)


def test_a_program_that_ends_before_the_step_does_not_pass_for_a_fork(install, server):
    program = install()
    turn = server.send(QUESTION)
    program.write('print("Nothing to do")')
    forked = fork(server, steps(turn, "tool")[0], output="Lost")
    assert forked["status"] == "error" or forked["warnings"]


def test_a_wrapped_tool_has_one_card_with_its_real_result_or_error(install, server, upstream):
    upstream.script(*lookups("1", "bad"))
    install("""
        def run(call):
            return {"real": int(call.arguments["id"])}
        print(chat().ask(message(), lambda call: "Shortened" if wrapped(call, run) else ""))
    """)
    good, bad = details(server, assert_ok(server.send(QUESTION)), "tool")
    assert (good["status"], good["input"], good["output"]) == ("ok", {"id": "1"}, {"real": 1})
    assert (bad["status"], "invalid literal" in bad["error"]) == ("error", True)


def test_a_wrapped_function_that_no_model_asked_for_has_a_card_too(install, server):
    install('print(wrapped(ToolCall(None, "load", {"id": "7"})))')
    assert results(server, assert_ok(server.send("Go"))) == [({"id": "7"}, {"order": "7", "run": 1})]


def test_a_wrapped_tool_answers_from_the_recording_and_runs_only_for_new_calls(install, server, upstream):
    upstream.script(*lookups("1", "2"), Reply(ANSWER), *lookups("3"))
    program = install(WRAPS)
    turn = server.send(QUESTION)
    forked = assert_ok(fork(server, steps(turn, "tool")[1], output={"status": "lost"}))
    assert [arguments["id"] for _, arguments in program.ran] == ["1", "2", "3"]
    outputs = [output for _, output in results(server, forked)]
    assert outputs == [{"order": "1", "run": 1}, {"status": "lost"}, {"order": "3", "run": 3}]


def test_a_wrapped_tool_gives_the_program_itself_the_edited_result(install, server):
    install("""
        got = []
        chat().ask(message(), lambda call: got.append(wrapped(call)) or got[-1])
        print(json.dumps(got))
    """)
    turn = server.send(QUESTION)
    assert fork(server, steps(turn, "tool")[0], output={"status": "lost"})["final_text"] == '[{"status": "lost"}]'


def test_a_wrapped_tool_runs_under_run_and_shows_its_real_result(start_run, server, tmp_path):
    program = source('print(chat().ask(message(), lambda call: "Shortened" if wrapped(call) else ""))')
    assert start_run("--url", server.url, "--", *PYTHON, "-c", program).end(b"Go") == 0
    assert results(server, the_turn(server, "ok")) == [({"id": "123"}, {"order": "123", "run": 1})]
