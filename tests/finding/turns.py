"""Small turns to plant, and asking which of them a filter finds."""

from collections.abc import Iterable
from typing import Any

from support import Server, wait_until
from support.traces import Json, at, native

Filters = Iterable[tuple[str, Any]]

# This text has the words of each phrase and nearly matches it everywhere, so a scan outlasts a few slow requests.
HAY = " ".join(map(str, range(45))) + " a" * 9000
SLOW_PHRASES = "&".join(f"without=a+a+a+a+a+{n}+a+a+a+a+a" for n in range(45))


def ask(prompt: str | None, *, history: bool = False, tools: Iterable[str] = ()) -> Json:
    """What a model was sent."""
    system = [{"role": "system", "content": prompt}] if prompt else []
    earlier = [{"role": "assistant", "content": "One moment."}, {"role": "user", "content": "Go on."}]
    messages = [*system, {"role": "user", "content": "Help me."}, *(earlier if history else [])]
    return {"messages": messages, "tools": [{"name": name} for name in tools]}


def llm(id: str, prompt: str | None = "Be brief.", reply: str = "Done.", **fields: Any) -> Json:
    output = {"role": "assistant", "content": reply}
    return {"id": id, "kind": "llm", "model": "house-model", "input": ask(prompt), "output": output, **fields}


def tool(id: str, output: Any = "fine", **fields: Any) -> Json:
    return {"id": id, "kind": "tool", "output": output, **fields}


def turn(id: str, *steps: Json, start: float = 0, seconds: float = 10, **fields: Any) -> list[Json]:
    """An answered turn whose steps follow each other. A field that is None is left out."""
    root = {"name": "support", "input": "Help me.", "output": "Done.", **fields}
    spans = [native(id, "root", "agent", start, start + seconds, **root)]
    each = seconds / (len(steps) + 1)
    for place, step in enumerate(steps, 1):
        times = {"started_at": at(start + (place - 0.5) * each), "ended_at": at(start + place * each)}
        spans.append({**native(id, step["id"], step["kind"]), **times, **step})
    return [{key: value for key, value in span.items() if value is not None} for span in spans]


def plant(server: Server, *turns: list[Json]) -> None:
    """Returns once the filters know of them."""
    assert server.post_spans(*(span for spans in turns for span in spans))["rejected"] == 0
    wait_for_index(server)


def wait_for_index(server: Server) -> None:
    wait_until(lambda: not page(server, [("has", "tag")])["warnings"], "the index to catch up", timeout=60)


def page(server: Server, filters: Filters, path: str = "/api/v1/turns") -> Any:
    """Takes pairs, since a filter may be given several times."""
    response = server.http.get(path, params=list(filters))
    assert response.status_code == 200, f"{response.url}: {response.text}"
    return response.json()


def found(server: Server, *filters: tuple[str, Any]) -> set[str]:
    listed = page(server, [*filters, ("limit", 1000)])
    assert listed["total"] == len(listed["turns"])
    return {it["id"] for it in listed["turns"]}


def total(server: Server, filters: Filters) -> int:
    """With a page of one, so that the turns must be counted."""
    listed = page(server, [*filters, ("limit", 1)])
    assert not listed.get("total_is_estimate") and not listed["warnings"]
    return int(listed["total"])
