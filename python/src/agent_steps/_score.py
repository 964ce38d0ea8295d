"""Giving a turn or one of its steps a score."""

import math
from typing import SupportsFloat
from urllib.parse import quote

from ._client import Client, ServerError
from ._json import encode
from ._position import current_position


class ScoreError(Exception):
    """The score was not stored, or the server did not confirm it."""


def score(
    name: str,
    value: SupportsFloat | str | None = None,
    *,
    comment: str | None = None,
    author: str | None = None,
    turn_id: str | None = None,
    span_id: str | None = None,
    whole_turn: bool = False,
    url: str | None = None,
    token: str | None = None,
) -> None:
    """Store a number or a text about a turn or a step, or with no value a note. Raise `ScoreError` if that fails.

    With no ids it scores the running step, and with `whole_turn` that step's turn.
    """
    if turn_id is None:
        place = current_position()
        if place is None:
            raise ScoreError(f"the score {name!r} needs a turn_id, since no span or wrapped tool is running")
        turn_id = place.turn_id
        if span_id is None:
            span_id = place.parent_id
    if not turn_id:
        raise ScoreError(f"the score {name!r} has an empty turn_id")
    if whole_turn:
        span_id = None

    if not isinstance(value, str | int | None):
        # Such as a Decimal or one of NumPy's numbers, which JSON cannot write.
        value = float(value)
        if not math.isfinite(value):
            raise ScoreError(f"the score {name!r} is {value}, which is not a finite number")

    body = encode({"name": name, "value": value, "comment": comment, "author": author, "span_id": span_id})
    client = Client.configured(url, token, ingest_only=True)
    try:
        client.request("POST", f"/api/v1/turns/{quote(turn_id, safe='')}/scores", body, "application/json")
    except ServerError as error:
        raise ScoreError(f"the score {name!r} was not stored: {error}") from error
