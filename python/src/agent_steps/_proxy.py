"""Telling the proxy that runs this program about a tool call, and asking it for a recorded result."""

import json
from contextlib import suppress
from dataclasses import dataclass
from typing import Any
from urllib.parse import urlsplit

from ._client import Client, ServerError
from ._decision import Rejected
from ._json import describe, encode, plain


class RecordedError(Exception):
    """The tool did not run: this is a replay, and the recorded call failed with this text."""


@dataclass(frozen=True)
class Recorded:
    output: Any


class ProxiedCall:
    def __init__(self, address: str, name: str, arguments: dict[str, Any]) -> None:
        parts = urlsplit(address)
        # The path is a secret. It stays out of the client's address, which errors quote.
        self._client = Client(f"{parts.scheme}://{parts.netloc}", token="")
        self._path = parts.path.rstrip("/")
        self._name = name
        self._arguments = arguments
        self._id = ""

    def start(self) -> Recorded | None:
        """None if the function is to run. This may be a replay, so anything unclear raises."""
        try:
            answer = self._post("start", {"name": self._name, "input": self._arguments})
        except ServerError as error:
            raise Rejected(f"{self._name} did not run, since AGENT_STEPS_PROXY did not allow it: {error}") from error
        with suppress(ValueError):
            match json.loads(answer):
                case {"recorded": {"error": str(text)}}:
                    raise RecordedError(text)
                case {"recorded": {"output": output}}:
                    return Recorded(output)
                case {"id": str(call_id)}:
                    self._id = call_id
                    return None
        raise Rejected(f"{self._name} did not run, since AGENT_STEPS_PROXY gave an unclear answer: {answer[:200]!r}")

    def succeed(self, output: Any) -> None:
        self._end(output=plain(output))

    def fail(self, error: BaseException) -> None:
        self._end(error=describe(error))

    def _end(self, **outcome: Any) -> None:
        # The function has run, so its caller must get the outcome whether or not the proxy does.
        with suppress(ServerError):
            self._post("end", {"id": self._id, **outcome})

    def _post(self, route: str, body: dict[str, Any]) -> bytes:
        return self._client.request("POST", f"{self._path}/tools/{route}", encode(body), "application/json")
