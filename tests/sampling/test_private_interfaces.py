"""Only sampling/compiled may lean on what a dependency can change without notice."""

import ast
from pathlib import Path

import prefbayes

PACKAGE = Path(prefbayes.__file__).parent
PRIVATE = ("llvmlite", "numba.core", "numba.extending", "nutpie", "pytensor.link")


def imported(path):
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def is_private(name):
    return name.startswith(PRIVATE) or ("._" in name and not name.startswith("prefbayes"))


def test_private_interfaces_have_one_home():
    users = {path for path in PACKAGE.rglob("*.py") if any(map(is_private, imported(path)))}
    assert {path.parent for path in users} == {PACKAGE / "sampling" / "compiled"}, users
