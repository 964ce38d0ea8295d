"""Unless a person steps in, each side gets what the other sent."""

import http.client
import json
import zlib
from urllib.parse import urlsplit

import pytest

from support import Hold
from support.agents import column, only, steps
from support.providers import ANSWER, Reply, Whole
from support.waiting import TIMEOUT

from .cases import each_host, each_stream, every_wire, on
from .hosts import Wire
from .programs.client import send, start
from .reading import QUESTION, said, the_turn, turns
from .upstream import COMPRESS, Raw

JSON = {"Content-Type": "application/json"}
# The first piece of ANSWER in a stream, and the second.
FIRST_PIECE, SECOND_PIECE = b'"It has "', b'"shipped"'


def sent_before(hold, answer):
    return b"".join(answer.chunks[: answer.chunks.index(hold)])


@every_wire
def test_both_sides_get_the_others_bytes_through_a_tool_loop(proxy, upstream):
    chat = proxy.chat().add(QUESTION)
    for _ in range(2):
        url, body, headers = chat.request()
        heard = chat.read(send(url, body, headers))
        exchange = upstream.exchanges[-1]
        assert (exchange.method, exchange.body) == ("POST", body)
        assert exchange.target.removeprefix("/v1/").lstrip("/") in url
        assert heard.body == exchange.answer.body
        chat.add_results(*[(call, "Shipped") for call in heard.calls])
    assert (heard.text, len(upstream.exchanges)) == (ANSWER, 2)


@on(Wire("chat", True), Wire("gemini", False))
def test_the_upstream_gets_the_programs_headers_and_no_others(proxy, upstream):
    own = {"User-Agent": "shop/1.0", "Accept-Encoding": "gzip, br", "Accept": "*/*", "X-Odd": "a, b;  c=d"}
    url, body, headers = proxy.chat(headers=own).add(QUESTION).request()
    hop_by_hop = {"Connection": "X-Hop", "X-Hop": "1", "Keep-Alive": "timeout=5", "Proxy-Authorization": "Basic eDp5"}
    send(url, body, headers | hop_by_hop).read()

    expected = {name.lower(): value for name, value in headers.items() if name not in proxy.headers}
    expected |= {"host": urlsplit(upstream.url).netloc, "content-length": str(len(body))}
    assert upstream.exchanges[0].headers == expected


def test_a_request_gains_no_encoding_or_agent_that_the_program_did_not_name(proxy, upstream):
    proxy.chat().say(QUESTION)
    assert not {"accept-encoding", "user-agent"} & set(upstream.exchanges[0].headers)


@on(Wire("chat", True), Wire("gemini", False))
def test_the_program_gets_the_upstreams_headers_and_no_others(proxy, upstream):
    extra = [("x-request-id", "req_1"), ("set-cookie", "a=1"), ("set-cookie", "b=2"), ("cache-control", "private")]
    upstream.rewrite_next(lambda answer: answer.headers.extend([*extra, ("Keep-Alive", "timeout=5")]))
    with proxy.chat().add(QUESTION).open() as response:
        response.read()

    framing = ("content-length", "transfer-encoding", "date")
    got = [(name.lower(), value) for name, value in response.getheaders() if name.lower() not in framing]
    assert sorted(got) == sorted([("content-type", upstream.exchanges[0].answer.headers[0][1]), *extra])


@each_stream
def test_each_chunk_arrives_before_the_next_is_sent(proxy, upstream):
    def hold_after_each(answer):
        answer.chunks = [item for chunk in answer.chunks for item in (chunk, Hold())]

    upstream.rewrite_next(hold_after_each)
    upstream.script(Reply(ANSWER))
    with proxy.chat().add(QUESTION).open() as response:
        chunks = upstream.exchanges[0].answer.chunks
        for chunk, hold in zip(chunks[::2], chunks[1::2], strict=True):
            assert response.read(len(chunk)) == chunk
            hold.release()
        assert response.read() == b""


@each_stream
def test_a_tool_call_is_not_held_back_when_nobody_asked_for_a_pause(proxy, upstream):
    hold = Hold()
    upstream.rewrite_next(lambda answer: answer.chunks.insert(-1, hold))
    with proxy.chat().add(QUESTION).open() as response:
        expected = sent_before(hold, upstream.exchanges[0].answer)
        assert b"lookup" in expected
        assert response.read(len(expected)) == expected


@each_stream
def test_text_shows_while_it_streams(proxy, server, upstream):
    events = server.events()
    upstream.script(Reply(ANSWER, thinks=False))
    hold = upstream.hold_next(before=SECOND_PIECE)
    chat = proxy.chat().add(QUESTION)
    response = chat.open()
    events.until(lambda event: event.name == "delta" and "It has" in event.data["text"])
    assert the_turn(server, "running")["user_message"] == QUESTION

    hold.release()
    assert chat.read(response).text == the_turn(server)["final_text"] == ANSWER


@each_stream
def test_unknown_fields_events_and_comments_pass_and_the_rest_is_still_read(proxy, server, upstream):
    url, body, headers = proxy.chat().add(QUESTION).request()
    # The stand-in would refuse a field that it does not know, so it writes its answer for the plain request.
    upstream.script(Reply(ANSWER))
    proxy.chat(env=upstream.env).say(QUESTION)
    answer = upstream.exchanges[0].answer
    answer.chunks.insert(1, b': a comment\n\nevent: novelty\ndata: {"type": "novelty", "n": 1.50}\n\n')
    upstream.raw(answer)

    body = b'{"novelty": [1.50, 123456789012345678901234567890],' + body[1:]
    assert send(url, body, headers).read() == answer.body
    assert upstream.exchanges[-1].body == body
    assert said(the_turn(server)) == (QUESTION, ANSWER)


@every_wire
def test_an_error_passes_as_it_is_and_fails_the_turn(proxy, server, upstream):
    upstream.script(Whole({"error": {"message": "Slow down.", "code": 429}}, 429, {"Retry-After": "7"}))
    with proxy.chat().add(QUESTION).open() as response:
        assert (response.status, response.headers["Retry-After"]) == (429, "7")
        assert response.read() == upstream.exchanges[0].answer.body

    turn = the_turn(server, "error")
    assert "Slow down." in turn["error"]
    assert (column(steps(turn, "llm"), "status"), len(upstream.exchanges)) == (["error"], 1)


def test_an_error_page_that_is_not_json_passes(proxy, server, upstream):
    upstream.raw(Raw([b"<h1>Bad gateway \xff</h1>"], 502, [("Content-Type", "text/html")]))
    with proxy.chat().add(QUESTION).open() as response:
        assert (response.status, response.read()) == (502, b"<h1>Bad gateway \xff</h1>")
    assert "502" in the_turn(server, "error")["error"]


@on(Wire("chat", True), Wire("anthropic", True), Wire("gemini", True))
def test_an_error_within_a_stream_passes_and_fails_the_turn(proxy, server, upstream):
    def fail_before_the_end(answer):
        error = b'data: {"type": "error", "error": {"type": "overloaded_error", "message": "Overloaded."}}\n\n'
        answer.chunks[2:] = [error]

    upstream.script(Reply(ANSWER))
    upstream.rewrite_next(fail_before_the_end)
    assert proxy.chat().say(QUESTION).body == upstream.exchanges[0].answer.body
    assert "Overloaded." in the_turn(server, "error")["error"]


@each_stream
def test_a_stream_that_breaks_off_breaks_off_for_the_program_too(proxy, server, upstream):
    hold = upstream.hold_next(before=SECOND_PIECE)
    upstream.script(Reply(ANSWER))
    with proxy.chat().add(QUESTION).open() as response:
        answer = upstream.exchanges[0].answer
        assert FIRST_PIECE in response.read(len(sent_before(hold, answer)))
        del answer.chunks[answer.chunks.index(hold) + 1 :]
        answer.is_cut = True
        hold.release()
        with pytest.raises((http.client.IncompleteRead, ConnectionError)):
            response.read()
    assert only(server, the_turn(server, "error"), "message")["output"].strip() == "It has"


@each_host
def test_an_unreachable_upstream_gives_502_and_a_failed_turn(connect, serve, closed_url):
    server = serve(OPENAI_BASE_URL=f"{closed_url}/v1")
    with connect(server).chat().add(QUESTION).open() as response:
        assert response.status == 502
        assert urlsplit(closed_url).netloc in json.load(response)["error"]["message"]
    assert the_turn(server, "error")["user_message"] == QUESTION


@on(Wire("chat", True), Wire("gemini", False))
def test_hanging_up_before_the_headers_ends_the_upstream_call(proxy, server, upstream):
    hold = upstream.hold_next()
    connection = start(*proxy.chat().add(QUESTION).request())
    hold.wait()
    connection.close()
    assert upstream.exchanges[0].hung_up.wait(TIMEOUT)
    assert the_turn(server)["status"] != "ok"


@each_stream
def test_hanging_up_within_a_stream_ends_the_upstream_call_and_keeps_the_text(proxy, server, upstream):
    upstream.script(Reply(ANSWER))
    hold = upstream.hold_next(before=SECOND_PIECE)
    with proxy.chat().add(QUESTION).open() as response:
        response.read(len(sent_before(hold, upstream.exchanges[0].answer)))
    assert upstream.exchanges[0].hung_up.wait(TIMEOUT)

    turn = the_turn(server)
    assert turn["status"] != "ok"
    assert only(server, turn, "message")["output"].strip() == "It has"


@each_stream
def test_hanging_up_after_the_last_event_leaves_a_whole_reply(proxy, server, upstream):
    upstream.script(Reply(ANSWER))
    upstream.rewrite_next(lambda answer: answer.chunks.append(Hold()))
    with proxy.chat().add(QUESTION).open() as response:
        response.read(len(upstream.exchanges[0].answer.body))

    turn = the_turn(server)
    assert (turn["status"], turn["final_text"], turn["output_tokens"]) == ("ok", ANSWER, 50)


@on(Wire("chat", False), Wire("anthropic", True))
@pytest.mark.parametrize("encoding", COMPRESS)
def test_compressed_bodies_pass_as_they_came_and_are_read(proxy, server, upstream, encoding):
    def compress(answer):
        whole = COMPRESS[encoding](answer.body)
        answer.chunks = [whole[:20], whole[20:]]
        answer.headers.append(("Content-Encoding", encoding))

    upstream.script(Reply(ANSWER))
    upstream.rewrite_next(compress)
    url, body, headers = proxy.chat().add(QUESTION).request()
    packed = COMPRESS[encoding](body)
    with send(url, packed, headers | {"Content-Encoding": encoding, "Accept-Encoding": encoding}) as response:
        [exchange] = upstream.exchanges
        assert (response.headers["Content-Encoding"], response.read()) == (encoding, exchange.answer.body)

    assert (exchange.headers["content-encoding"], exchange.body) == (encoding, packed)
    assert said(the_turn(server)) == (QUESTION, ANSWER)


@on(Wire("chat", True))
def test_a_compressed_stream_is_passed_on_and_read_as_it_comes(proxy, server, upstream):
    hold, packer = Hold(), zlib.compressobj(wbits=31)

    def compress(answer):
        at = next(at for at, chunk in enumerate(answer.chunks) if SECOND_PIECE in chunk)
        packed = [packer.compress(chunk) + packer.flush(zlib.Z_SYNC_FLUSH) for chunk in answer.chunks]
        answer.chunks = [*packed[:at], hold, *packed[at:], packer.flush()]
        answer.headers.append(("Content-Encoding", "gzip"))

    upstream.script(Reply(ANSWER))
    upstream.rewrite_next(compress)
    events = server.events()
    with proxy.chat().add(QUESTION).open() as response:
        so_far = sent_before(hold, upstream.exchanges[0].answer)
        assert response.read(len(so_far)) == so_far
        events.until(lambda event: event.name == "delta" and "It has" in event.data["text"])


@pytest.mark.parametrize(
    ("body", "headers"),
    [(b'{"model": "gpt', {}), (b"\xff\xfe\x00", {}), (b"not gzip", {"Content-Encoding": "gzip"})],
    ids=["cut short", "binary", "wrongly labelled"],
)
def test_a_request_that_cannot_be_read_passes(proxy, upstream, body, headers):
    upstream.raw(Raw([b'{"error": {"message": "What?"}}'], 400))
    with send(f"{proxy.openai}/chat/completions", body, JSON | headers) as response:
        assert (response.status, response.read()) == (400, b'{"error": {"message": "What?"}}')
    assert upstream.exchanges[0].body == body


@pytest.mark.parametrize(
    "answer",
    [
        Raw([b"<html>Hello</html>"]),
        Raw([b"data: {broken\n\n", b"\xff\xff\n\n"], headers=[("Content-Type", "text/event-stream")], is_chunked=True),
        Raw([b"not gzip"], headers=[*JSON.items(), ("Content-Encoding", "gzip")]),
        Raw([b"\x1f\x9d"], headers=[*JSON.items(), ("Content-Encoding", "compress")]),
    ],
    ids=["not JSON", "broken events", "wrongly labelled", "unknown encoding"],
)
def test_a_reply_that_cannot_be_read_passes_and_the_turn_says_so(proxy, server, upstream, answer):
    upstream.raw(answer)
    with proxy.chat(stream=answer.is_chunked).add(QUESTION).open() as response:
        assert (response.status, response.read()) == (200, answer.body)
    assert "read" in " ".join(the_turn(server)["warnings"])


@each_host
def test_unknown_routes_pass_and_are_not_recorded(proxy, server, upstream):
    anthropic, gemini = proxy.env["ANTHROPIC_BASE_URL"], proxy.env["GOOGLE_GEMINI_BASE_URL"]
    asked = json.dumps({"model": "m", "messages": [{"role": "user", "content": "Count me"}]}).encode()
    for method, base, path, body, status in [
        ("GET", proxy.openai, "/models?after=a%2Fb&limit=2", None, 200),
        ("GET", proxy.openai, "/models/ft%3Aa%2Fb", None, 404),
        ("GET", proxy.openai, "/chat/completions", None, 200),
        ("POST", proxy.openai, "/embeddings", b'{"input": "Hello"}', 200),
        ("POST", proxy.openai, "/files", bytes(range(256)) * 20_000, 201),
        ("DELETE", proxy.openai, "/responses/resp_1", None, 200),
        ("POST", anthropic, "/v1/messages/count_tokens", asked, 200),
        ("POST", gemini, "/v1beta/models/gemini-3.5-flash:countTokens", b'{"contents": []}', 200),
    ]:
        upstream.raw(Raw([b"\x00 as it is"], status))
        with send(base + path, body, JSON, method) as response:
            assert (response.status, response.read()) == (status, b"\x00 as it is")
        exchange = upstream.exchanges[-1]
        assert (exchange.method, exchange.body) == (method, body or b"")
        assert exchange.target == ("/v1" if base == proxy.openai else "") + path

    proxy.chat().ask(QUESTION)
    assert the_turn(server)["llm_calls"] == 2


@each_host
def test_a_request_sent_in_chunks_is_read_and_the_connection_can_be_used_again(proxy, server, upstream):
    upstream.respond(lambda _: Reply(ANSWER))
    chat = proxy.chat()
    connection = http.client.HTTPConnection(urlsplit(proxy.openai).netloc, timeout=TIMEOUT)
    for text in ("First", "Second"):
        url, body, headers = chat.add(text).request()
        connection.request("POST", urlsplit(url).path, iter([body[:9], body[9:]]), headers)
        assert chat.read(connection.getresponse()).text == ANSWER
        assert (upstream.exchanges[-1].body, bool(connection.sock)) == (body, True)
    connection.close()
    assert column(turns(server, 2), "user_message") == ["First", "Second"]


@each_host
def test_a_request_of_several_megabytes_passes_and_is_recorded(proxy, server, upstream):
    upstream.script(Reply(ANSWER))
    url, body, headers = proxy.chat().add(QUESTION).request()
    body = b" " * 4_000_000 + body
    assert send(url, body, headers).read() == upstream.exchanges[0].answer.body
    assert upstream.exchanges[0].body == body
    assert said(the_turn(server)) == (QUESTION, ANSWER)


@on(Wire("gemini", False))
def test_a_gemini_stream_in_the_form_of_a_list_is_read(proxy, server, upstream):
    upstream.script(Reply(ANSWER))
    url, body, headers = proxy.chat().add(QUESTION).request()
    response = send(url.replace(":generateContent", ":streamGenerateContent"), body, headers)
    assert response.read() == upstream.exchanges[0].answer.body
    assert said(the_turn(server)) == (QUESTION, ANSWER)


@each_host
def test_a_stream_that_asks_for_no_usage_is_left_alone_and_the_turn_says_why_it_has_no_tokens(proxy, server, upstream):
    upstream.script(Reply(ANSWER))
    body = json.dumps({"model": "gpt-4o", "stream": True, "messages": [{"role": "user", "content": "Hi"}]}).encode()
    assert send(f"{proxy.openai}/chat/completions", body, JSON).read() == upstream.exchanges[0].answer.body
    assert upstream.exchanges[0].body == body

    turn = the_turn(server, "ok")
    assert (turn["input_tokens"], turn["cost_usd"]) == (None, None)
    assert "usage" in " ".join(turn["warnings"])
