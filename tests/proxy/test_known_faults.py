"""What has gone wrong in other tools that record and replay model calls."""

import json
import re

import pytest
import zstandard

from support import Call, Hold
from support.agents import fork, steps
from support.providers import ANSWER, LOOKUP, Reply

from .cases import each_host, each_stream, on, on_wires
from .hosts import Wire
from .programs.client import send
from .reading import QUESTION, asks_for, break_at, decide_held, exported, printed, said, the_turn

BOTH_ORDERS = asks_for(Call("lookup", {"id": "1"}), Call("lookup", {"id": "2"}))


def test_concurrent_calls_that_differ_only_in_the_system_prompt_get_their_own_answers(install, server, upstream):
    code = """
        from concurrent.futures import ThreadPoolExecutor
        def ask(role):
            return role + " says " + chat(system="You are a " + role, tools=()).ask("Review this")
        with ThreadPoolExecutor({workers}) as pool:
            answers = sorted(pool.map(ask, {roles}))
        print(answers, chat(tools=()).ask("Sum up"))
    """
    roles = ["critic", "fan", "lawyer"]
    upstream.respond(lambda request: Reply(request.system))
    program = install(code.format(workers=3, roles=roles))
    turn = server.send("Go")
    assert "fan says You are a fan" in turn["final_text"]

    for workers, order in [(3, roles), (1, roles), (1, roles[::-1])]:
        program.write(code.format(workers=workers, roles=order))
        assert fork(server, steps(turn, "llm")[-1])["final_text"] == turn["final_text"]
    assert len(upstream.requests) == 4 + 3


def test_identical_calls_get_their_recordings_in_order_and_not_all_the_last(install, server, upstream):
    upstream.script(Reply("one"), Reply("two"), Reply("three"), Reply("live"))
    program = install('print(*[chat(tools=()).ask("Roll a die") for _ in range(3)])')
    turn = server.send("Go")
    assert fork(server, steps(turn, "llm")[2])["final_text"] == "one two live"

    path = program.save(turn)
    path.write_text(re.sub(r"answer_contains = \[[^]]*]", 'answer_contains = ["one two three"]', path.read_text()))
    printed(program.test("--offline"), 0)


def test_a_miss_never_goes_to_the_live_model_even_if_the_program_hides_the_error(install, server, upstream):
    program = install()
    turn = server.send(QUESTION)
    program.save(turn)
    program.write('chat(system="Changed").say("Something new")\nprint(chat().ask(message(), really))')
    assert fork(server, steps(turn, "llm")[1])["status"] == "error"
    assert "Changed" in printed(program.test("--offline"), 1)
    assert len(upstream.exchanges) == 2


def test_one_identical_call_too_many_is_a_miss(install, server, upstream):
    program = install('print(chat(tools=()).ask("Roll a die"))')
    program.save(server.send("Go"))
    program.write('chat(tools=()).ask("Roll a die"); print(chat(tools=()).ask("Roll a die"))')
    printed(program.test("--offline"), 1)
    assert len(upstream.exchanges) == 1


@pytest.mark.parametrize("run", ["really", "wrapped"])
def test_tool_results_are_served_by_name_and_arguments_and_not_in_order(install, server, upstream, run):
    upstream.script(BOTH_ORDERS)
    program = install(f"print(chat().ask(message(), {run}))")
    program.save(server.send(QUESTION))

    upstream.script(asks_for(*reversed(BOTH_ORDERS.calls)))
    program.test()
    assert list(map(json.loads, upstream.requests[-1].results)) == [{"order": "2", "run": 2}, {"order": "1", "run": 1}]

    upstream.script(asks_for(Call("lookup", {"id": "8"}), Call("lookup", {"id": "9"})))
    printed(program.test(), 1)
    assert not [request.results for request in upstream.requests[4:] if re.search(r'"[12]"', str(request.results))]


@on_wires(Wire("chat", True), Wire("anthropic", False))
def test_parallel_tools_that_finish_in_another_order_still_match(install, server, upstream):
    code = """
        talk = chat()
        calls = talk.say(message()).calls
        print(talk.finish(talk.add_results(*[(call, really(call)) for call in calls[::{}]]).call(), really))
    """
    upstream.script(BOTH_ORDERS, asks_for(LOOKUP))
    program = install(code.format(1))
    turn = server.send(QUESTION)
    program.save(turn)
    program.write(code.format(-1))

    printed(program.test("--offline"), 0)
    forked = fork(server, steps(turn, "llm")[2])
    assert (forked["status"], forked["error"], len(upstream.requests)) == ("ok", None, 4)


@on_wires(Wire("responses", True), Wire("anthropic", True), Wire("gemini", True))
def test_redaction_spares_tool_call_ids_and_thinking_signatures(install, server, upstream):
    # These patterns match every call id and signature that the stand-in gives out.
    patterns = r"redact = ['(call|toolu)_\d+_\d+', '[A-Za-z0-9+/]{60,}']"
    program = install()
    server.config_path.write_text(f"{patterns}\n{server.config}")
    assert server.get("/api/v1/agents")["config_error"] is None
    turn = server.send(QUESTION)
    forked = fork(server, steps(turn, "tool")[0], output="Lost")
    assert (forked["status"], forked["error"], upstream.refusals) == ("ok", None, [])
    assert upstream.requests[-1].thinking_from == {1}
    assert "[redacted]" not in str(upstream.requests[-1].body)

    program.save(turn)
    printed(program.test("--offline"), 0)


def test_a_masked_secret_in_a_request_does_not_break_its_match(install, server, upstream):
    secret = "sk-" + "a1B2" * 12
    upstream.script(asks_for(Call("lookup", {"id": "1", "password": "open-sesame"})))
    program = install(f'print(chat(system="Use {secret}").ask(message(), really))')
    turn = server.send(QUESTION)
    assert fork(server, steps(turn, "llm")[1])["status"] == "ok"
    assert program.ran == [("lookup", {"id": "1", "password": "open-sesame"})] * 2
    assert upstream.requests[-1].system == f"Use {secret}"
    kept = program.save(turn).read_text() + exported(server)
    assert (secret in kept, "open-sesame" in kept) == (False, False)


@each_stream
def test_a_character_split_across_two_chunks_is_not_garbled(proxy, server, upstream):
    parcel, hold = "📦".encode(), Hold()

    def split_each_character(answer):
        body = answer.body.replace(json.dumps("📦").strip('"').encode(), parcel)
        answer.chunks = body.replace(parcel, parcel[:2] + b"\0" + parcel[2:]).split(b"\0")
        answer.chunks.insert(1, hold)

    upstream.rewrite = split_each_character
    upstream.script(Reply("📦 is here."))
    with proxy.chat().add(QUESTION).open() as response:
        answer = upstream.exchanges[0].answer
        first_half = response.read(len(answer.chunks[0]))
        assert first_half.endswith(parcel[:2])
        hold.release()
        assert first_half + response.read() == answer.body
    assert the_turn(server)["final_text"] == "📦 is here."


@on(Wire("responses", True), Wire("responses", False))
def test_a_zstd_compressed_request_is_recorded_and_can_be_stepped_through(connect, server, upstream):
    break_at(server, "lookup")
    chat = connect(server).chat(headers={"Content-Encoding": "zstd"}).add(QUESTION)
    url, body, headers = chat.request()
    response = send(url, zstandard.compress(body), headers)
    decide_held(server, "answer", output="By hand")
    assert (chat.read(response).text, upstream.requests[1].results[0].startswith("By hand")) == (ANSWER, True)
    assert said(the_turn(server)) == (QUESTION, ANSWER)


@each_host
def test_a_websocket_is_refused_so_that_the_client_falls_back_on_http(proxy, server, upstream):
    upgrade = {"Connection": "Upgrade", "Upgrade": "websocket", "Sec-WebSocket-Version": "13"}
    with send(f"{proxy.openai}/responses", None, upgrade | {"Sec-WebSocket-Key": "A" * 22 + "=="}, "GET") as response:
        assert (response.status, upstream.exchanges) == (426, [])
    assert proxy.chat(api="responses", stream=True).ask(QUESTION) == the_turn(server, "ok")["final_text"]
