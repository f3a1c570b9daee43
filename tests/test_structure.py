"""Rules on the source that the import layers do not enforce."""

import ast
from collections import Counter
from graphlib import TopologicalSorter
from pathlib import Path

import credibly
from credibly.spaces import Domain
from credibly.spaces.adaptation import ArcsinhInterval

ROOT = Path(credibly.__file__).parent
TREES = {
    ".".join(path.relative_to(ROOT.parent).with_suffix("").parts).removesuffix(".__init__"): (
        ast.parse(path.read_text(encoding="utf-8"))
    )
    for path in ROOT.rglob("*.py")
}


def find_nodes(tree, node_type):
    return [node for node in ast.walk(tree) if isinstance(node, node_type)]


def find_subclass_names(base):
    return {base.__name__}.union(*map(find_subclass_names, base.__subclasses__()))


def test_modules_have_no_import_cycle():
    # The top-level package only re-exports names, lazily.
    graph = {
        module: {
            submodule if (submodule := f"{node.module}.{alias.name}") in TREES else node.module
            for node in find_nodes(tree, ast.ImportFrom)
            for alias in node.names
        }
        for module, tree in TREES.items()
        if module != "credibly"
    }
    assert graph.keys() <= set(TopologicalSorter(graph).static_order())  # A cycle raises.


def test_classes_have_distinct_names():
    counts = Counter(
        node.name for tree in TREES.values() for node in find_nodes(tree, ast.ClassDef)
    )
    assert [name for name, count in counts.items() if count > 1] == []


def test_models_do_not_branch_on_domain_class():
    domain_names = find_subclass_names(Domain)
    assert ArcsinhInterval.__name__ in domain_names
    actual = [
        f"{module}:{call.lineno}"
        for module, tree in TREES.items()
        for call in find_nodes(tree, ast.Call)
        if module.startswith("credibly.models") and ast.unparse(call.func) == "isinstance"
        if domain_names & {name.id for name in find_nodes(call.args[1], ast.Name)}
    ]
    assert actual == []
