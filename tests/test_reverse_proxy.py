"""The server behind a real nginx, under a public host name."""

import re
from contextlib import closing

import httpx
import pytest

from support import EventStream, Hold, say
from support.nginx import Nginx
from support.operating import PAYING_AGENT, root
from support.process import ROOT

TOKEN = "proxy-0123456789abcdef"
BROWSER = {"Host": "steps.example", "Origin": "http://steps.example", "Accept-Encoding": "gzip, br"}
DOCUMENTED = re.search(r"location / \{.*?\}", (ROOT / "docs/operating.md").read_text(), re.S)[0]
BARE = "location / { proxy_pass http://127.0.0.1:4318; proxy_set_header Host $http_host; }"


@pytest.fixture
def proxy(start_server, model, tmp_path, request):
    server = start_server(PAYING_AGENT, env={"AGENT_STEPS_TOKEN": TOKEN})
    location = getattr(request, "param", DOCUMENTED).replace("http://127.0.0.1:4318", server.url)
    with closing(Nginx(tmp_path / "nginx", location)) as nginx:
        yield nginx


@pytest.fixture
def browser(proxy):
    with httpx.Client(base_url=proxy.url, headers=BROWSER, timeout=60, trust_env=False) as client:
        assert client.get("/").status_code == 401
        client.headers["Cookie"] = client.post("/signin", data={"token": TOKEN}).headers["set-cookie"].split(";")[0]
        yield client


@pytest.mark.parametrize("proxy", [DOCUMENTED, BARE], ids=["documented", "bare"], indirect=True)
def test_each_event_passes_through_while_the_run_is_still_going(proxy, browser, model):
    hold = Hold(after=2)
    model.script(say("Half way there", hold=hold))
    assert browser.get("/").status_code == 200
    with EventStream(f"{proxy.url}/api/v1/events", {**BROWSER, "Cookie": browser.headers["Cookie"]}) as stream:
        assert stream.headers["Content-Encoding"] is None
        assert browser.post("/api/v1/conversations/c1/messages", json={"text": "Hi"}).is_success
        stream.until(lambda event: event.name == "delta" and "Half" in event.data["text"])
        hold.release()
        end = stream.until(lambda event: event.name == "turn" and event.data["status"] == "ok")[-1]
    assert end.data["final_text"] == "Half way there"


def test_the_documented_proxy_takes_large_bodies_and_refuses_other_sites(browser):
    body = {"spans": [root(output="x" * 10_000_000)]}
    assert browser.post("/api/v1/spans", json=body).status_code == 200
    assert browser.get("/api/v1/turns", headers={"Origin": "http://other.example"}).status_code == 403
