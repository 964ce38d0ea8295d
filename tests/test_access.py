"""Tokens, the sign-in cookie, and the Host and Origin checks."""

import re

import pytest

from support.operating import otlp_request, raw_request, read_until, root, turn_ids
from support.process import ROOT

TOKEN, INGEST_TOKEN = "full-0123456789abcdef", "ingest-0123456789abcdef"
TOKENS = {"AGENT_STEPS_TOKEN": TOKEN, "AGENT_STEPS_INGEST_TOKEN": INGEST_TOKEN}
METHODS = ("GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS")
SENDING = {"/v1/traces", "/v1/logs", "/v1/metrics", "/api/v1/spans", "/api/v1/import", "/api/v1/turns/1/scores"}


def guarded_paths():
    """Read from the source, so that a new route is walked without anyone listing it."""
    source = "".join(path.read_text() for path in (ROOT / "src/api").rglob("*.rs"))
    pages = re.findall(r'"(.*?)"', re.search(r"const PAGES: .*? = \[(.*?)\];", source, re.S)[1])
    routes = re.findall(r'(?:\.route\(\s*|\bpath = )"(.*?)"', source)
    paths = {re.sub(r"\{.*?\}", "1", route) for route in routes + pages}
    assert {"/", "/traces", "/ui/1", "/assets/1/1", "/metrics", "/api/v1/events", *SENDING} <= paths
    odd = {"/no-such-route", "/healthz/", "/healthz/x", "/signin/x", "/api/v1/spans/", "/api/v1/turns?/healthz"}
    # The proxy takes its key in a header of its own, and has its own tests.
    return sorted(paths - {"/healthz", "/signin", "/signout", "/proxy/1/1"} | odd)


def walk(server, headers, expected):
    """The requests that got another status."""
    unexpected = {}
    for path in guarded_paths():
        for method in METHODS:
            with server.anonymous.stream(method, path, headers=headers) as response:
                if response.status_code == expected:
                    response.read()
                else:
                    unexpected[method, path] = response.status_code
    return unexpected


def bearer(token):
    return {"Authorization": f"Bearer {token}"}


def sign_in(server, token=TOKEN, headers=None, **form):
    return server.anonymous.post("/signin", data={"token": token, **form}, headers=headers)


@pytest.fixture
def guarded(start_server):
    return start_server(env=TOKENS)


@pytest.mark.parametrize(
    "headers",
    [{}, bearer(TOKEN[:-1]), {"Authorization": "Bearer"}, {"Cookie": f"agent_steps_session={TOKEN}"}],
    ids=["none", "wrong", "empty", "forged cookie"],
)
def test_every_route_refuses_a_request_without_the_token(guarded, headers):
    assert walk(guarded, headers, 401) == {}


def test_a_refusal_says_how_to_send_the_token(guarded):
    response = guarded.anonymous.get("/api/v1/turns", params={"token": TOKEN})
    assert (response.status_code, response.headers["www-authenticate"]) == (401, "Bearer")
    assert response.json()["error"].endswith("in the Authorization header, after the word `Bearer`")


def test_the_token_opens_every_route(guarded):
    for path in guarded_paths():
        for method in ("GET", "POST"):
            with guarded.http.stream(method, path) as response:
                assert response.status_code not in (401, 403, 500), (method, path)


def test_the_health_check_needs_no_token_and_takes_any_host(guarded, server):
    for it in (guarded, server):
        assert it.anonymous.get("/healthz", headers={"Host": "balancer.example"}).status_code == 200


def test_the_ingest_token_can_only_send_traces_and_scores(guarded):
    assert set(walk(guarded, bearer(INGEST_TOKEN), 403)) == {("POST", path) for path in SENDING}
    for path, body in [("/api/v1/spans", {"spans": [root()]}), ("/v1/traces", otlp_request("a" * 32, {}))]:
        assert guarded.anonymous.post(path, json=body, headers=bearer(INGEST_TOKEN)).status_code == 200
    assert guarded.get("/api/v1/stats") == {"turns": 2, "spans": 2}


def test_the_ingest_token_cannot_plant_a_history_for_an_agent(guarded, start_server, model):
    config = '[agents.helper]\nmodel = "openai:gpt-4o-mini"'
    model.respond(lambda _: "Fine.")
    source, target = start_server(config), start_server(config, env=TOKENS)
    source.send("planted words")
    export = source.http.get("/api/v1/export").content
    target.anonymous.post("/api/v1/import", content=export, headers=bearer(INGEST_TOKEN))
    target.send("Hello")
    assert "planted words" not in str(model.requests[-1].messages)


def test_signing_in_once_gives_an_http_only_cookie_for_pages_api_and_streams(guarded):
    form = guarded.anonymous.get("/traces?conversation=c1")
    assert form.status_code == 401 and 'action="/signin"' in form.text

    response = sign_in(guarded, next="/traces?conversation=c1")
    assert (response.status_code, response.headers["location"]) == (303, "/traces?conversation=c1")
    cookie, *attributes = response.headers["set-cookie"].split("; ")
    assert {"HttpOnly", "SameSite=Lax"} <= set(attributes) and "Secure" not in attributes
    assert TOKEN not in cookie
    for path in ("/traces", "/api/v1/turns", "/api/v1/events"):
        with guarded.anonymous.stream("GET", path) as response:
            assert response.status_code == 200


def test_the_sign_in_address_shows_the_form_only_to_those_who_need_it(guarded, server):
    form = guarded.anonymous.get("/signin")
    assert form.status_code == 200 and 'action="/signin"' in form.text
    sign_in(guarded)
    for it in (guarded, server):
        response = it.anonymous.get("/signin")
        assert (response.status_code, response.headers["location"]) == (303, "/")


def test_one_browser_signs_in_and_out_of_two_servers_on_one_host(guarded, start_server):
    other = start_server(env={"AGENT_STEPS_TOKEN": "another-0123456789"})
    browser = guarded.anonymous

    def statuses():
        return [browser.get(f"{it.url}/api/v1/turns").status_code for it in (guarded, other)]

    for it in (guarded, other):
        browser.post(f"{it.url}/signin", data={"token": it.env["AGENT_STEPS_TOKEN"]})
    assert browser.post("/signout", headers={"Origin": "https://other.example"}).status_code == 403
    assert statuses() == [200, 200]
    assert browser.post("/signout").headers["location"] == "/signin"
    assert statuses() == [401, 200]


def test_the_cookie_is_secure_behind_https(guarded):
    assert sign_in(guarded, headers={"X-Forwarded-Proto": "https"}).headers["set-cookie"].endswith("; Secure")


def test_only_the_full_token_signs_in(guarded):
    for token in ("", "wrong", INGEST_TOKEN):
        response = sign_in(guarded, token)
        assert response.status_code == 401 and "set-cookie" not in response.headers


def test_signing_in_never_leads_to_another_site(guarded):
    for target in ("https://other.example/", "//other.example", "/\\other.example", "/?a\r\nX: y"):
        assert sign_in(guarded, next=target).headers["location"] == "/"
    assert "<b>" not in sign_in(guarded, "wrong", next='/?a="><b>').text


def test_the_cookie_outlives_a_restart_but_not_a_change_of_token(guarded):
    sign_in(guarded)
    assert guarded.restart().anonymous.get("/api/v1/turns").status_code == 200
    guarded.env["AGENT_STEPS_TOKEN"] = "another-0123456789"
    assert guarded.restart().anonymous.get("/api/v1/turns").status_code == 401


def test_the_cookie_does_not_let_another_site_act(guarded):
    sign_in(guarded)
    assert walk(guarded, {"Origin": "https://other.example"}, 403) == {}


@pytest.mark.parametrize("headers", [{"Host": "other.example"}, {"Origin": "https://other.example"}], ids=str)
def test_every_route_refuses_a_foreign_host_or_origin(server, headers):
    assert walk(server, headers, 403) == {}
    assert "other.example" in server.http.get("/api/v1/turns", headers=headers).json()["error"]


def test_names_that_only_look_local_are_foreign(server):
    hosts = ["localhost.other.example", "127.0.0.1.other.example", f"other.example:{server.port}"]
    origins = ["null", "http://127.0.0.1:1", "http://127.0.0.1", f"{server.url}.other.example"]
    for headers in [{"Host": host} for host in hosts] + [{"Origin": origin} for origin in origins]:
        assert server.http.post("/api/v1/spans", json={"spans": [root()]}, headers=headers).status_code == 403, headers
    assert turn_ids(server) == []


def test_loopback_names_and_allowed_hosts_are_let_in(start_server):
    server = start_server(args=["--allow-host", "steps.example"])
    for name in ("localhost", "127.0.0.1", "[::1]", "steps.example"):
        headers = {"Host": f"{name}:{server.port}", "Origin": f"http://{name}:{server.port}"}
        assert server.http.get("/api/v1/turns", headers=headers).status_code == 200, name


def test_listening_beyond_loopback_without_a_token_is_refused_with_the_way_out(cli):
    for env in ({}, {"AGENT_STEPS_TOKEN": " "}):
        result = cli("serve", "--host", "0.0.0.0", "--port", "0", env=env)
        assert result.returncode == 1 and "AGENT_STEPS_TOKEN" in result.stderr


def test_an_ingest_token_that_would_restrict_nothing_is_refused(cli):
    for env in ({}, {"AGENT_STEPS_TOKEN": INGEST_TOKEN}):
        result = cli("serve", "--port", "0", env={"AGENT_STEPS_INGEST_TOKEN": INGEST_TOKEN, **env})
        assert result.returncode == 1 and "AGENT_STEPS_TOKEN" in result.stderr


def test_a_refusal_that_leaves_the_body_unread_tells_the_client_not_to_reuse_the_connection(guarded):
    # Otherwise the client's next request races with the close, and fails with a reset.
    with raw_request(guarded, "POST /v1/traces HTTP/1.1\r\nHost: localhost\r\nContent-Length: 2\r\n\r\n") as sender:
        answer = read_until(sender, b"}")
    assert answer.startswith(b"HTTP/1.1 401") and b"connection: close" in answer
