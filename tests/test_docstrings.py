"""Each class that another module uses says what it is."""

import ast
from pathlib import Path

SOURCE = Path(__file__).parents[1] / "src"


def name_of(path):
    return ".".join(path.relative_to(SOURCE).with_suffix("").parts).removesuffix(".__init__")


def names_used(tree):
    """The full names of what a module imports, and of the attributes that it reads from those."""
    imported, nodes = {}, list(ast.walk(tree))
    for node in nodes:
        if isinstance(node, ast.Import | ast.ImportFrom):
            prefix = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
            imported |= {alias.asname or alias.name: prefix + alias.name for alias in node.names}
    yield from imported.values()
    for node in nodes:
        match node:
            case ast.Attribute(value=ast.Name(id=holder)) if holder in imported:
                yield f"{imported[holder]}.{node.attr}"


def test_each_class_that_another_module_uses_has_a_docstring():
    trees = {name_of(path): ast.parse(path.read_bytes()) for path in SOURCE.rglob("*.py")}
    used = {name for tree in trees.values() for name in names_used(tree)}
    assert "thinkwire.core.errors.ThinkwireError" in used
    bare = {
        f"{module}.{node.name}"
        for module, tree in trees.items()
        for node in tree.body
        if isinstance(node, ast.ClassDef) and not ast.get_docstring(node)
    }
    assert sorted(bare & used) == []
