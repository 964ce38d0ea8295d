"""A scripted model that speaks OpenAI Chat Completions and Anthropic Messages."""

from .script import Call, Hold, Reply, call, fail, say
from .server import ModelServer, Request

__all__ = ["Call", "Hold", "ModelServer", "Reply", "Request", "call", "fail", "say"]
