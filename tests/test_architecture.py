import re
from pathlib import Path

import pytest

from support.rust_imports import cycles

SRC = Path(__file__).parent.parent / "src"
# Each module may use only some of those above it.
MAY_USE = {
    "config": set(),
    "memory": set(),
    "store": {"memory"},
    "live": {"memory", "store"},
    "refusal": {"store", "live"},
    "http": {"config"},
    "models": {"config", "http"},
    "journal": {"config", "store", "live", "refusal"},
    "pause": {"config", "store", "live", "refusal", "journal"},
    "playback": {"config", "live", "journal"},
    "proxy": {"config", "memory", "live", "http", "models", "journal", "pause", "playback"},
    "agent": {"config", "store", "live", "refusal", "http", "models", "journal", "pause", "playback", "proxy"},
    "debug": {"config", "live", "refusal", "journal", "pause", "playback", "agent"},
    "evals": {"config", "live", "refusal", "journal", "playback", "agent", "debug"},
    "alerts": {"config", "live", "refusal", "http", "agent"},
    "archive": {"memory", "store", "live", "refusal", "journal"},
    "calls": {"live", "refusal", "pause", "agent", "debug", "evals"},
    "ui": {"calls"},
    "api": {
        "memory",
        "http",
        "store",
        "live",
        "refusal",
        "pause",
        "proxy",
        "agent",
        "debug",
        "evals",
        "archive",
        "calls",
    },
    "cli": {
        "config",
        "store",
        "live",
        "http",
        "journal",
        "pause",
        "proxy",
        "agent",
        "evals",
        "alerts",
        "archive",
        "api",
    },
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


def test_no_files_import_each_other_in_a_circle():
    crates = [SRC, *SRC.parent.glob("crates/*/src")]
    found = [" -> ".join(str(path.relative_to(SRC.parent)) for path in cycle) for it in crates for cycle in cycles(it)]
    assert not found, "\n".join(found)


@pytest.mark.parametrize(
    ("source", "is_circle"),
    [
        ("use crate::shop::cart::Cart;", True),
        ("use crate::{shop::{self, cart::{self as basket}}};", True),
        ("use super::shop::Basket;", True),
        ("use crate::Basket;", True),
        ("use crate::shop::total;", True),
        ("mod inner { use super::super::shop::cart::*; }", True),
        ("use crate::shop::Shop;", False),
        ("use std::shop::cart::Cart;", False),
        ('// use crate::Basket;\nconst A: &str = r#"" use crate::Basket;"#;', False),
        ("mod tests { use super::*; }", False),
    ],
)
def test_a_planted_circle_is_found(tmp_path, source, is_circle):
    files = {
        "lib.rs": "mod price; mod shop; pub use shop::Basket;",
        "price.rs": f"pub struct Price; {source}",
        "shop/mod.rs": "pub use cart::Cart as Basket; pub use self::cart::*; use crate::price::Price; pub struct Shop;",
        "shop/cart.rs": "use super::{Shop, super::price::Price}; use line::Line; pub struct Cart; pub fn total() {}",
        "shop/cart/line.rs": "use super::Cart; pub struct Line;",
    }
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    expected = [["price.rs", "cart.rs", "price.rs"]] if is_circle else []
    assert [[path.name for path in cycle] for cycle in cycles(tmp_path)] == expected
