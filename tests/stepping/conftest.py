"""Stepping in on built-in agents takes the same fixtures as running them."""

from ..agents.conftest import serve, serve_team, team, tools

__all__ = ["serve", "serve_team", "team", "tools"]
