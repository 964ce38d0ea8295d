import re
from pathlib import Path

import pytest

SRC = Path(__file__).parent.parent / "src"
MAY_USE = {
    "config": set(),
    "store": set(),
    "live": {"store"},
    "agent": {"config", "store", "live"},
    "calls": {"live", "agent"},
    "ui": {"calls"},
    "api": {"config", "store", "live", "agent"},
    "cli": {"config", "store", "live", "agent", "api"},
}


def modules_named(source):
    """The first name of each path that starts with `crate::`, inside braces too."""
    for found in re.finditer(r"\bcrate::(\w+|\{[^;]*)", source):
        paths = found[1].removeprefix("{")
        while (flat := re.sub(r"\{[^{}]*\}", "", paths)) != paths:
            paths = flat
        yield from re.findall(r"(?:^|,)\s*(\w+)", paths)


def test_every_module_has_a_rule():
    assert {path.stem for path in SRC.iterdir()} - {"lib", "main"} == set(MAY_USE)


def test_imports_are_found_inside_braces():
    assert list(modules_named("use crate::{live::{a, b}, store::C}; crate::trace::d();")) == ["live", "store", "trace"]


@pytest.mark.parametrize("module", MAY_USE)
def test_a_module_uses_only_those_that_the_architecture_allows(module):
    paths = [*SRC.glob(f"{module}.rs"), *SRC.glob(f"{module}/**/*.rs")]
    used = {name for path in paths for name in modules_named(path.read_text())}
    assert used - {module} <= MAY_USE[module]
