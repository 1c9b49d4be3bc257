"""Imports point down the list of layers, never up."""

import ast
from pathlib import Path

import pytest

SOURCE = Path(__file__).parents[1] / "src" / "fastreg"
LAYERS = [
    {"__init__"},
    {"plot"},
    {"basis", "_pipeline", "_pipeline_summary"},
    {"_estimators"},
    {"_distributed"},
    {"_streaming"},
    {"_inference", "_selection"},
    {"_config", "_pinv", "_risk", "_rolling", "_fitting", "_model"},
    {"_solvers"},
    {"losses", "penalties", "_results", "_values", "_stored"},
    {"_design"},
    {"_kernels"},
]
DEPTH = {name: depth for depth, names in enumerate(LAYERS) for name in names}


@pytest.mark.parametrize("file", sorted(SOURCE.rglob("*.py")), ids=lambda file: file.name)
def test_imports_point_down(file):
    parts = file.relative_to(SOURCE).with_suffix("").parts
    for node in ast.walk(ast.parse(file.read_text(encoding="utf-8"))):
        if isinstance(node, ast.ImportFrom) and node.level == len(parts):
            for name in [node.module] if node.module else [alias.name for alias in node.names]:
                assert DEPTH[name.split(".")[0]] >= DEPTH[parts[0]], f"it imports {name}"
