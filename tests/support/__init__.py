"""The harness for black-box tests of the agent-steps binary."""

from .model import Call, Hold, ModelServer, Reply, call, fail, say
from .server import Server
from .sse import Event, EventStream
from .waiting import wait_until

__all__ = [
    "Call",
    "Event",
    "EventStream",
    "Hold",
    "ModelServer",
    "Reply",
    "Server",
    "call",
    "fail",
    "say",
    "wait_until",
]
