"""Reading what the proxy recorded. It reports after it has answered the program, so each of these waits."""

from collections.abc import Mapping
from subprocess import CompletedProcess
from typing import Any

from support import Call, Server, wait_until
from support.agents import decide, details, steps
from support.providers import Reply
from support.server import ENDED

QUESTION = "Where is order 123?"
SHIPPED = {"order": "123", "status": "shipped"}
REFUND = Call("refund", {"id": "123"})


def asks_for(*calls: Call) -> Reply:
    return Reply(calls=calls)


def turns(server: Server, count: int, *statuses: str) -> list[Any]:
    """Waits until there are exactly this many turns, all ended or with these statuses. The oldest comes first."""
    __tracebackhide__ = True
    listed: list[Any] = []

    def reached() -> bool:
        listed[:] = server.turns(limit=1000)
        return len(listed) == count and all(turn["status"] in (statuses or ENDED) for turn in listed)

    try:
        wait_until(reached)
    except AssertionError:
        found = [(turn["status"], turn["user_message"], turn["final_text"], turn["error"]) for turn in listed]
        raise AssertionError(f"expected {count} turns, {' or '.join(statuses) or 'ended'}; found {found}") from None
    return [server.turn(turn["id"]) for turn in reversed(listed)]


def the_turn(server: Server, *statuses: str) -> Any:
    __tracebackhide__ = True
    return turns(server, 1, *statuses)[0]


def cards(server: Server, status: str, count: int = 1) -> list[Any]:
    """Waits until this many tool cards have the status, and gives them in full."""
    __tracebackhide__ = True

    def found() -> list[Any]:
        every = [span for turn in server.turns() for span in steps(server.turn(turn["id"]), "tool")]
        # A tool also shows as paused while a call of its sub-agent waits.
        matching = [span for span in every if span["status"] == status and (status != "paused" or span.get("pause"))]
        return matching if len(matching) == count else []

    return [server.span(span["turn_id"], span["id"]) for span in wait_until(found, f"{count} {status} cards")]


def decide_held(server: Server, decision: str = "approve", **body: Any) -> Any:
    """Decides the one paused call, and returns its card as it was."""
    [card] = cards(server, "paused")
    decide(server, card, decision, wait=False, **body)
    return card


def break_at(server: Server, *tools: str) -> None:
    for tool in tools:
        server.http.put(f"/api/v1/breakpoints/{tool}").raise_for_status()


def results(server: Server, turn: Mapping[str, Any]) -> list[tuple[Any, Any]]:
    """The arguments and result of each tool card."""
    return [(card["input"], card.get("output")) for card in details(server, turn, "tool")]


def ancestors(turn: Mapping[str, Any], span: Mapping[str, Any]) -> list[str]:
    parents = {each["id"]: each["parent_id"] for each in turn["spans"]}
    found = [span["id"]]
    while parent := parents[found[-1]]:
        found.append(parent)
    return found[1:]


def exported(server: Server, **options: str) -> str:
    """The export of the newest turn."""
    return server.http.get("/api/v1/export", params={"turn": server.turns()[0]["id"], **options}).text


def said(turn: Mapping[str, Any]) -> tuple[Any, Any]:
    return turn["user_message"], turn["final_text"]


def printed(result: CompletedProcess[str], code: int) -> str:
    __tracebackhide__ = True
    assert result.returncode == code, result.stdout + result.stderr
    return result.stdout + result.stderr
