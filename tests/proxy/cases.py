"""Marks that run a test on several APIs and hosts.

All hosts share one proxy, so a mark takes them in turn in place of trying every pair.
"""

import pytest

from .hosts import Wire

APIS = ("chat", "responses", "anthropic", "gemini")
HOSTS = ("run", "server")


def on(*wires: Wire, hosts: tuple[str, ...] = HOSTS) -> pytest.MarkDecorator:
    # Shifting by one after each pair gives both hosts streamed and whole replies.
    cases = [(wire, hosts[(at + at // 2) % len(hosts)]) for at, wire in enumerate(wires)]
    return pytest.mark.parametrize(("wire", "host"), cases, ids=[f"{wire}-{host}" for wire, host in cases])


def on_wires(*wires: Wire) -> pytest.MarkDecorator:
    return pytest.mark.parametrize("wire", wires, ids=str)


EVERY_WIRE = [Wire(api, stream) for api in APIS for stream in (True, False)]
EACH_API = [Wire("chat", True), Wire("responses", False), Wire("anthropic", True), Wire("gemini", False)]

every_wire = on(*EVERY_WIRE)
each_api = on(*EACH_API)
each_stream = on(*[Wire(api, True) for api in APIS])
each_host = pytest.mark.parametrize("host", HOSTS)
only_server = pytest.mark.parametrize("host", ["server"])
# For `run` alone, and for `command` agents.
every_wire_alone = on_wires(*EVERY_WIRE)
each_api_alone = on_wires(*EACH_API)
