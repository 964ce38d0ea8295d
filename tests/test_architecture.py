import re
from pathlib import Path

import pytest

SRC = Path(__file__).parent.parent / "src"
MAY_USE = {
    "trace": set(),
    "config": set(),
    "sources": {"trace"},
    "store": {"trace"},
    "live": {"trace", "store"},
    "agent": {"trace", "config", "sources", "store", "live"},
    "ui": {"trace", "live", "agent"},
    "api": {"trace", "config", "sources", "store", "live", "agent", "ui"},
    "cli": {"trace", "config", "sources", "store", "live", "agent", "api"},
}


def modules_named(source):
    """The first name of each path that starts with `crate::`, inside braces too."""
    for found in re.finditer(r"\bcrate::(\w+|\{[^;]*)", source):
        paths = found[1].removeprefix("{")
        while (flat := re.sub(r"\{[^{}]*\}", "", paths)) != paths:
            paths = flat
        yield from re.findall(r"(?:^|,)\s*(\w+)", paths)


def test_every_module_has_a_rule():
    assert {path.name for path in SRC.iterdir() if path.is_dir()} == set(MAY_USE)


def test_imports_are_found_inside_braces():
    assert list(modules_named("use crate::{live::{a, b}, store::C}; crate::trace::d();")) == ["live", "store", "trace"]


@pytest.mark.parametrize("module", MAY_USE)
def test_a_module_uses_only_those_that_the_architecture_allows(module):
    used = {name for path in (SRC / module).rglob("*.rs") for name in modules_named(path.read_text())}
    assert used - {module} <= MAY_USE[module]
