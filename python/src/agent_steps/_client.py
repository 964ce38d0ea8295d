"""HTTP to the server.

This uses http.client because tracing libraries instrument urllib, and a span about sending spans would never stop.
"""

import codecs
import functools
import http.client
import os
import ssl
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import urlsplit

from ._json import encode

DEFAULT_URL = "http://127.0.0.1:4318"
TIMEOUT = 10.0
MAX_RETRY_AFTER = 30.0
BUSY = {408, 429, 502, 503, 504}

# The first connection would import this on the background thread, and a fork at that moment deadlocks the child.
codecs.lookup("idna")


class ServerError(Exception):
    """A request failed."""


class Refused(ServerError):
    """Sending the same request again would fail again."""


class Unavailable(ServerError):
    """The request may succeed later."""

    retry_after = 0.0


class Busy(Unavailable):
    """The server is there and asks for patience."""

    def __init__(self, message: str, retry_after: str) -> None:
        super().__init__(message)
        if retry_after.isdecimal():
            self.retry_after = min(float(retry_after), MAX_RETRY_AFTER)


@dataclass(frozen=True)
class Client:
    url: str
    token: str = field(repr=False)

    @classmethod
    def configured(cls, url: str | None, token: str | None, *, ingest_only: bool) -> "Client":
        url = url or os.environ.get("AGENT_STEPS_URL") or DEFAULT_URL
        if ingest_only:
            token = token or os.environ.get("AGENT_STEPS_INGEST_TOKEN")
        token = token or os.environ.get("AGENT_STEPS_TOKEN", "")
        return cls(url.strip().rstrip("/"), token.strip())

    def post_spans(self, spans: list[dict[str, Any]], heartbeats: list[str] | None = None) -> None:
        body = {"spans": spans, "heartbeats": heartbeats} if heartbeats else {"spans": spans}
        self.request("POST", "/api/v1/spans", encode(body), "application/json")

    def request(
        self, method: str, path: str, body: bytes | None = None, content_type: str = "", timeout: float = TIMEOUT
    ) -> bytes:
        """Return the body of a 2xx answer, or raise a ServerError."""
        headers = {"Content-Type": content_type} if content_type else {}
        if self.token:
            if not (self.token.isascii() and self.token.isprintable()):
                raise Refused("the token must be printable ASCII")
            headers["Authorization"] = f"Bearer {self.token}"
        connection = self._connection(timeout)
        try:
            connection.request(method, urlsplit(self.url).path + path, body, headers)
            response = connection.getresponse()
            answer = response.read()
        except (OSError, http.client.HTTPException) as error:
            raise Unavailable(f"cannot reach {self.url} ({error}); is agent-steps running there?") from error
        finally:
            connection.close()
        if 200 <= response.status < 300:
            return answer
        detail = "".join(filter(str.isprintable, answer[:300].decode(errors="ignore")))
        message = f"{self.url} answered {response.status} {detail}".strip()
        if response.status in BUSY:
            raise Busy(message, response.getheader("Retry-After", ""))
        raise Refused(message)

    def _connection(self, timeout: float) -> http.client.HTTPConnection:
        advice = f"{self.url!r} is not a server address; write it like {DEFAULT_URL}"
        try:
            parts = urlsplit(self.url)
            if parts.scheme == "http" and parts.hostname:
                return http.client.HTTPConnection(parts.netloc, timeout=timeout)
            if parts.scheme == "https" and parts.hostname:
                return http.client.HTTPSConnection(parts.netloc, timeout=timeout, context=_tls())
        except (ValueError, http.client.InvalidURL) as error:
            raise Refused(advice) from error
        raise Refused(advice)


@functools.cache
def _tls() -> ssl.SSLContext:
    return ssl.create_default_context()
