"""Langfuse's SDKs add a path of their own to the base URL, and send their keys as Basic credentials."""

import gzip

from support.traces import FIXTURES

INGEST_TOKEN = "ingest-0123456789abcdef"


def test_the_secret_key_is_the_token(start_server):
    server = start_server(env={"AGENT_STEPS_TOKEN": "full-0123456789abcdef", "AGENT_STEPS_INGEST_TOKEN": INGEST_TOKEN})

    def post(secret_key):
        body = gzip.compress((FIXTURES / "senders/cases/sent/langfuse.pb").read_bytes())
        headers = {"Content-Type": "application/x-protobuf", "Content-Encoding": "gzip"}
        path = "/api/public/otel/v1/traces"
        return server.anonymous.post(path, content=body, headers=headers, auth=("unused", secret_key)).status_code

    assert (post("wrong"), server.turns()) == (401, [])
    assert post(INGEST_TOKEN) == 200
    assert [turn["final_text"] for turn in server.turns()] == ["It has shipped."]
