"""Imports run one way."""

import ast
from graphlib import TopologicalSorter
from pathlib import Path

import amr_core

ROOT = Path(amr_core.__file__).parent
# Each folder may import those before it.
PIPELINE = ["encoders", "heads", "ensemble", "evaluation", "training", "ui", "cli"]


def imports(path):
    return {
        node.module.removeprefix("amr_core.")
        for node in ast.parse(path.read_bytes()).body
        if isinstance(node, ast.ImportFrom) and node.module.startswith("amr_core.")
    }


MODULES = {
    ".".join(path.relative_to(ROOT).with_suffix("").parts): imports(path)
    for path in ROOT.rglob("*.py")
    if path.name != "__main__.py"
}


def test_no_module_imports_itself_by_way_of_others():
    assert set(TopologicalSorter(MODULES).static_order()) >= {"retriever", "heads.model"}


def test_no_module_imports_a_later_step():
    for module, imported in MODULES.items():
        folder = module.split(".")[0]
        later = PIPELINE[PIPELINE.index(folder if folder in PIPELINE else "ensemble") + 1 :]
        assert not {name.split(".")[0] for name in imported} & set(later), module
