"""Which files of a Rust crate import which, by their `use` statements. Cargo itself forbids circles of crates."""

import re
from collections import deque
from collections.abc import Iterator
from pathlib import Path

Names = tuple[str, ...]

NOT_CODE = re.compile(r"""//[^\n]*|/\*.*?\*/|\bb?r(#*)".*?"\1|"(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])'""", re.DOTALL)
STRUCTURE = re.compile(r"\buse\s+(?P<tree>[^;<]+);|\bmod\s+(?P<module>\w+)\s*\{|[{}]")
ITEM = re.compile(r"\b(?:struct|enum|union|trait|type|fn|const|static|mod)\s+(?:fn\s+)?(\w+)")
CONTAINERS = ("mod", "lib", "main")


def leaves(tree: str) -> Iterator[tuple[str, Names]]:
    """Each name that a `use` tree brings in, with its path. A glob's name is `*`."""
    prefixes: list[Names] = [()]
    path: Names = ()
    for token in re.findall(r"\bas\s+\w+|\w+|[{},*]", tree + ","):
        if token == "{":
            prefixes.append(prefixes[-1] + path)
            path = ()
        elif token in ",}":
            if path:
                alias = path[-1].split()[1] if len(path[-1].split()) == 2 else None
                whole = prefixes[-1] + (path[:-1] if alias else path)
                name = whole[-2] if whole[-1] == "self" and len(whole) > 1 else whole[-1]
                yield alias or name, whole[:-1] if whole[-1] in ("self", "*") else whole
            path = ()
            if token == "}":
                prefixes.pop()
        else:
            path += (token,)


class Crate:
    def __init__(self, root: Path) -> None:
        self.files: dict[Names, Path] = {}
        self.items: dict[Names, set[str]] = {}
        self.uses: dict[Names, list[tuple[str, Names]]] = {}
        for path in sorted(root.rglob("*.rs")):
            module = path.relative_to(root).with_suffix("").parts
            if module != ("main",) or not (root / "lib.rs").exists():
                self._read(path, module[:-1] if path.stem in CONTAINERS else module)

    def _read(self, path: Path, module: Names) -> None:
        code = NOT_CODE.sub(" ", path.read_text())
        self.files[module] = path
        self.items[module] = set(ITEM.findall(code))
        scopes = [module]
        for found in STRUCTURE.finditer(code):
            if found["tree"]:
                self.uses.setdefault(scopes[-1], []).extend(leaves(found["tree"]))
            elif found["module"]:
                scopes.append((*scopes[-1], found["module"]))
                self.files[scopes[-1]] = path
            elif found[0] == "{":
                scopes.append(scopes[-1])
            else:
                scopes.pop()

    def resolve(self, module: Names, path: Names, seen: frozenset[tuple[Names, str]] = frozenset()) -> Names | None:
        """The module that the path names, or that defines what it names. None for another crate's."""
        for name in path:
            if name in ("crate", "super", "self"):
                module = {"crate": (), "super": module[:-1], "self": module}[name]
            elif (*module, name) in self.files:
                module = (*module, name)
            else:
                found = self._origin(module, name, seen)
                # Only a module's name is followed by more of its members; a type's variants are in its own file.
                if found is None or found[-1:] != (name,):
                    return found
                module = found
        return module

    def _origin(self, module: Names, name: str, seen: frozenset[tuple[Names, str]]) -> Names | None:
        if (module, name) in seen:
            return None
        seen |= {(module, name)}
        uses = self.uses.get(module, [])
        for alias, path in uses:
            if alias == name:
                return self.resolve(module, path, seen)
        if name in self.items.get(module, ()):
            return module
        globbed = (self.resolve(module, (*path, name), seen) for alias, path in uses if alias == "*")
        return next((found for found in globbed if found is not None), None)

    def imports(self) -> dict[Path, set[Path]]:
        """Leaves out containers: every mod.rs and lib.rs, and x.rs with respect to the files in x/."""
        graph: dict[Path, set[Path]] = {path: set() for path in self.files.values() if path.stem not in CONTAINERS}
        for module, uses in self.uses.items():
            user = self.files[module]
            for _, path in uses:
                found = self.resolve(module, path)
                used = None if found is None else self.files.get(found)
                if user in graph and used in graph and user != used and not (holds(user, used) or holds(used, user)):
                    graph[user].add(used)
        return graph


def holds(container: Path, file: Path) -> bool:
    return container.with_suffix("") in file.parents


def cycles(root: Path) -> list[list[Path]]:
    """The shortest circle through each file that is in one, without repeats. Each ends with its first file."""
    graph = Crate(root).imports()
    found: dict[frozenset[Path], list[Path]] = {}
    for start in sorted(graph):
        trails, reached = deque([[start]]), {start}
        while trails:
            trail = trails.popleft()
            if start in graph[trail[-1]]:
                found.setdefault(frozenset(trail), [*trail, start])
                break
            trails.extend([*trail, path] for path in sorted(graph[trail[-1]] - reached))
            reached |= graph[trail[-1]]
    return list(found.values())
