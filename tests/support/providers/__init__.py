"""Strict stand-ins for model providers, an MCP server and an AG-UI agent.

`support.model` says whatever a test scripts, however broken. These refuse what a real peer is known to refuse. Their
rules come from the providers' Python packages, and have not been compared with a live service.
"""

from .server import KEYS, StandIn
from .wire import (
    ANSWER,
    EXPLANATION,
    LOOKUP,
    THOUGHT,
    Reply,
    Request,
    Reset,
    Stream,
    Usage,
    Whole,
    signature,
)

__all__ = [
    "ANSWER",
    "EXPLANATION",
    "KEYS",
    "LOOKUP",
    "THOUGHT",
    "Reply",
    "Request",
    "Reset",
    "StandIn",
    "Stream",
    "Usage",
    "Whole",
    "signature",
]
