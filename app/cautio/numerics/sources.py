"""The source files on which compiled code depends, so that it is never run once one has changed."""

import ast
import hashlib
from functools import cache
from pathlib import Path


def with_imports(source: Path) -> set[Path]:
    """A module and every module of its own package that it imports, however indirectly."""
    seen, waiting = {source}, [source]
    while waiting:
        found = _imported(waiting.pop()) - seen
        seen |= found
        waiting += found
    return seen


@cache
def digest(source: Path) -> str:
    return hashlib.sha256(source.read_bytes()).hexdigest()


@cache
def _imported(source: Path) -> set[Path]:
    packages = [folder for folder in source.parents if (folder / "__init__.py").exists()]
    places = []
    for node in ast.walk(ast.parse(source.read_bytes())):
        if isinstance(node, ast.Import):
            places += [packages[-1].parent.joinpath(*name.name.split(".")) for name in node.names]
        elif isinstance(node, ast.ImportFrom):
            start = source.parents[node.level - 1] if node.level else packages[-1].parent
            module = start.joinpath(*(node.module or "").split("."))
            # An imported name may be a module too.
            places += [module, *(module / name.name for name in node.names)]
    files = (file for place in places for file in (place.with_suffix(".py"), place / "__init__.py"))
    return {file for file in files if file.is_relative_to(packages[-1]) and file.is_file()}
