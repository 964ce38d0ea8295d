"""The proxy is no open relay: the configuration chooses the upstream, and keys stay with their owners."""

import json
from urllib.parse import urlsplit

import pytest

from support.operating import raw_request, read_until, stored_text
from support.providers import ANSWER, KEYS, Whole

from .cases import each_api, each_host, only_run
from .hosts import Proxy, proxy_env
from .programs.client import Chat, send
from .reading import QUESTION, exported, the_turn
from .upstream import Raw

TOKENS = {"AGENT_STEPS_TOKEN": "full-token-0123456789", "AGENT_STEPS_INGEST_TOKEN": "ingest-token-0123456789"}
# No redaction pattern knows this, so it stays out of the store only if it is never put there.
SECRET = "plainwordsthatopenthedoor"


def status_of(url, headers=None):
    with send(url, headers=headers, method="GET") as response:
        return response.status


def all_that_is_kept(server):
    return stored_text(server) + exported(server) + server.log


@each_host
def test_no_header_or_path_chooses_the_upstream(proxy, upstream, elsewhere):
    other = urlsplit(elsewhere.url).netloc
    headers = {"X-Base-Url": elsewhere.url, "X-Agent-Steps-Upstream": elsewhere.url, "X-Forwarded-Host": other}
    assert proxy.chat(headers=headers).ask(QUESTION) == ANSWER
    for rest in (f"//{other}/v1/models", f"/@{other}/v1/models", f"/{elsewhere.url}/v1/models", f"@{other}/v1/models"):
        assert status_of(proxy.env["ANTHROPIC_BASE_URL"] + rest) in (400, 404)
    assert elsewhere.exchanges == []


def test_a_whole_address_in_the_request_line_does_not_choose_the_upstream(server, elsewhere):
    request = f"GET {elsewhere.url}/proxy/openai/models HTTP/1.1\r\nHost: 127.0.0.1\r\n\r\n"
    with raw_request(server, request) as connection:
        assert read_until(connection, b"\r\n\r\n").startswith(b"HTTP/1.1 4")
    assert elsewhere.exchanges == []


@each_host
def test_a_path_cannot_climb_out_of_the_base_url(proxy, upstream):
    for path in ("/../admin", "/a/../../admin", "/%2e%2e/admin", "/.%2E/admin", "/..\\admin"):
        assert status_of(proxy.openai + path) == 400, path
    assert upstream.exchanges == []


@each_host
def test_a_redirect_is_passed_on_and_not_followed(proxy, upstream, elsewhere):
    upstream.raw(Raw([b""], 307, [("Location", f"{elsewhere.url}/v1/chat/completions")]))
    with proxy.chat().add(QUESTION).open() as response:
        assert (response.status, response.headers["Location"]) == (307, f"{elsewhere.url}/v1/chat/completions")
    assert elsewhere.exchanges == []


@each_host
def test_an_unknown_provider_gives_404(proxy, upstream):
    assert (status_of(proxy.openai.replace("/openai", "/nobody") + "/models"), upstream.exchanges) == (404, [])


@pytest.mark.parametrize("api", ["chat", "responses", "anthropic", "gemini"])
def test_a_caller_with_no_key_is_not_lent_the_servers(proxy, upstream, api):
    url, body, headers = proxy.chat(api=api).add(QUESTION).request()
    send(url, body, {name: value for name, value in headers.items() if Chat.key not in value}).read()
    [exchange] = upstream.exchanges
    assert not [key for key in KEYS.values() if key in f"{exchange.target} {exchange.headers}"]


def test_a_configured_provider_is_reached_without_its_key_headers_or_password(serve, elsewhere, wire):
    base_url = elsewhere.url.replace("//", f"//user:{SECRET}@") + f"/gateway/v1?key={SECRET}"
    table = f'api = "chat"\nbase_url = "{base_url}"\napi_key = "{SECRET}"\nheaders = {{ X-Tenant = "{SECRET}" }}'
    server = serve(f"[providers.house]\n{table}")
    url, body, _ = Proxy({"OPENAI_BASE_URL": f"{server.url}/proxy/house"}, wire).chat(tools=()).add("Hi").request()
    assert send(url, body, {"Content-Type": "application/json"}).status == 200

    [exchange] = elsewhere.exchanges
    assert exchange.target == "/gateway/v1/chat/completions"
    assert not {"authorization", "x-tenant"} & set(exchange.headers)


@each_api
def test_credentials_in_headers_and_addresses_are_passed_on_and_never_kept(proxy, server, upstream):
    chat = proxy.chat(key=SECRET, headers={"Cookie": f"id={SECRET}", "X-Gateway-Pass": SECRET})
    upstream.rewrite = lambda answer: answer.headers.append(("Set-Cookie", f"id={SECRET}"))
    url, body, headers = chat.add(QUESTION).request()
    chat.finish(chat.read(send(f"{url}{'&' if '?' in url else '?'}key={SECRET}&sig={SECRET}", body, headers)))

    assert (upstream.requests[0].key, upstream.requests[0].query["sig"]) == (SECRET, SECRET)
    the_turn(server, "ok")
    assert SECRET not in all_that_is_kept(server)


@each_host
def test_a_key_that_the_provider_repeats_in_its_error_is_not_kept(proxy, server, upstream):
    upstream.script(Whole({"error": {"message": f"I do not know {SECRET} at all."}}, 401))
    assert SECRET in proxy.chat(key=SECRET).say(QUESTION).error
    the_turn(server, "error")
    assert SECRET not in all_that_is_kept(server)


def test_a_failure_to_connect_shows_no_credentials(connect, serve, closed_url):
    server = serve(GOOGLE_GEMINI_BASE_URL=closed_url.replace("//", "//user:thepasswordoftheserver@"))
    url, body, headers = connect(server).chat(api="gemini").add(QUESTION).request()
    with send(f"{url}?sig={SECRET}", body, headers) as response:
        assert (response.status, b"thepasswordoftheserver" in response.read()) == (502, False)
    the_turn(server, "error")
    assert SECRET not in all_that_is_kept(server)
    assert "thepasswordoftheserver" not in all_that_is_kept(server)


@each_host
def test_our_own_headers_label_the_turn_and_stay_here(proxy, server, upstream):
    labels = {"Project": "shop", "Conversation": "c7", "User": "u7", "Key": SECRET}
    proxy.chat(headers={f"X-Agent-Steps-{name}": value for name, value in labels.items()}).ask(QUESTION)
    turn = the_turn(server)
    assert (turn["project"], turn["conversation_id"], turn["user_id"]) == ("shop", "c7", "u7")
    assert not [name for exchange in upstream.exchanges for name in exchange.headers if "agent-steps" in name]


def test_a_server_that_would_call_itself_says_so(serve, wire):
    server = serve()
    server.env["OPENAI_BASE_URL"] = f"http://localhost:{server.port}/proxy/openai"
    server.restart()
    with Proxy(proxy_env(server.url), wire).chat().add(QUESTION).open() as response:
        assert response.status == 508
        assert "itself" in json.load(response)["error"]["message"]


def test_two_servers_that_point_at_each_other_say_so(serve):
    first = serve()
    second = serve(OPENAI_BASE_URL=f"{first.url}/proxy/openai")
    first.env["OPENAI_BASE_URL"] = f"{second.url}/proxy/openai"
    first.restart()
    assert status_of(f"{first.url}/proxy/openai/models") == 508


def test_a_call_through_two_proxies_is_recorded_once(server, wrap, upstream):
    proxy = wrap("--url", server.url, **proxy_env(server.url))
    assert (proxy.chat().ask(QUESTION), proxy.run.end()) == (ANSWER, 0)
    assert the_turn(server)["llm_calls"] == 2
    assert not [name for name in upstream.exchanges[0].headers if "agent-steps" in name]


def test_a_server_with_a_token_wants_it_in_our_own_header(serve, upstream, wire):
    server = serve(**TOKENS)
    proxy = Proxy(proxy_env(server.url), wire)
    for headers in ({}, {"X-Agent-Steps-Key": "wrong"}, {"Authorization": f"Bearer {TOKENS['AGENT_STEPS_TOKEN']}"}):
        with proxy.chat(headers=headers).add(QUESTION).open() as response:
            assert (response.status, b"X-Agent-Steps-Key" in response.read()) == (401, True)
    assert status_of(f"{proxy.openai}/models") == 401
    assert (upstream.exchanges, server.turns()) == ([], [])


@pytest.mark.parametrize("token", TOKENS.values(), ids=["full", "ingest"])
def test_either_token_opens_the_proxy_and_does_not_go_upstream(serve, upstream, wire, token):
    server = serve(**TOKENS)
    chat = Proxy(proxy_env(server.url), wire).chat(headers={"X-Agent-Steps-Key": token})
    assert chat.ask(QUESTION) == the_turn(server)["final_text"] == ANSWER
    assert token not in str(upstream.exchanges)


def test_run_reports_to_a_server_with_a_token(serve, wrap, upstream):
    server = serve(**TOKENS)
    proxy = wrap("--url", server.url, AGENT_STEPS_TOKEN=TOKENS["AGENT_STEPS_TOKEN"])
    assert proxy.chat().ask(QUESTION) == the_turn(server)["final_text"] == ANSWER
    assert TOKENS["AGENT_STEPS_TOKEN"] not in str(upstream.exchanges)


def test_a_page_of_another_site_cannot_use_the_proxy(proxy, upstream):
    with proxy.chat(headers={"Origin": "http://site.invalid"}).add(QUESTION).open() as response:
        assert response.status == 403
    assert upstream.exchanges == []


@only_run
def test_the_port_of_run_answers_only_under_its_secret_path(proxy, upstream):
    port = urlsplit(proxy.openai).netloc
    for path in ("/proxy/openai/models", "/wrong/proxy/openai/models", "/api/v1/turns", "/"):
        assert status_of(f"http://{port}{path}") == 404, path
    assert upstream.exchanges == []
