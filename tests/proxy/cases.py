"""Marks that run a test on several APIs and hosts.

All hosts share one proxy, so a mark does not try every pair: one case in four is under `run`, which is slower to start.
"""

import pytest

from .hosts import Wire

APIS = ("chat", "responses", "anthropic", "gemini")
EVERY_WIRE = [Wire(api, stream) for stream in (True, False) for api in APIS]
EACH_API = [Wire("chat", True), Wire("responses", False), Wire("anthropic", True), Wire("gemini", False)]


def on(*wires: Wire) -> pytest.MarkDecorator:
    cases = [(wire, "server" if at % 4 else "run") for at, wire in enumerate(wires)]
    return pytest.mark.parametrize(("wire", "host"), cases, ids=[f"{wire}-{host}" for wire, host in cases])


def on_wires(*wires: Wire) -> pytest.MarkDecorator:
    return pytest.mark.parametrize("wire", wires, ids=str)


every_wire = on(*EVERY_WIRE)
each_api = on(*EACH_API)
each_stream = on(*[Wire(api, True) for api in APIS])
each_host = pytest.mark.parametrize("host", ["run", "server"])
only_run = pytest.mark.parametrize("host", ["run"])
on_postgres = pytest.mark.parametrize("database", ["postgres"], indirect=True)
# These leave the host alone.
every_wire_alone = on_wires(*EVERY_WIRE)
each_api_alone = on_wires(*EACH_API)
