"""Imports point down the list of layers, never up and never in a circle."""

import ast
import re
from graphlib import TopologicalSorter
from pathlib import Path

import pytest

SOURCE = Path(__file__).parents[2] / "src" / "fastreg"
LAYERS = [
    {"__init__"},
    {"plot"},
    {"_functions"},
    {"basis", "_regress"},
    {"_formula"},
    {"_estimators"},
    {"_inference"},
    {"_selection"},
    {"_solvers"},
    {"_results"},
    {"_certify"},
    {"losses", "penalties"},
    {"_problem"},
    {"_factor"},
    {"_data"},
    {"_numerics", "_stored", "_warn"},
    {"_kernels"},
]
DEPTH = {name: depth for depth, names in enumerate(LAYERS) for name in names}
FILES = {file.relative_to(SOURCE).with_suffix("").parts: file for file in SOURCE.rglob("*.py")}


def imports(module):
    """Our modules that it imports anywhere, inside functions too."""
    for node in ast.walk(ast.parse(FILES[module].read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import | ast.ImportFrom) and not getattr(node, "level", 0):
            named = [getattr(node, "module", "")] + [alias.name for alias in node.names]
            assert not any(name.startswith("fastreg") for name in named), "import it relatively"
        elif isinstance(node, ast.ImportFrom):
            base = (*module[: -node.level], *filter(None, (node.module or "").split(".")))
            for alias in node.names:
                places = (*base, alias.name), (*base, alias.name, "__init__"), base
                yield next((place for place in places if place in FILES), (*base, "__init__"))


@pytest.mark.parametrize("module", sorted(FILES), ids="/".join)
def test_imports_point_down(module):
    for imported in imports(module):
        assert DEPTH[imported[0]] >= DEPTH[module[0]], f"it imports {'/'.join(imported)}"


def test_no_modules_import_each_other_in_a_circle():
    order = TopologicalSorter({module: set(imports(module)) for module in FILES}).static_order()
    assert set(order) >= set(FILES)


def test_certificates_are_made_in_one_folder():
    made = re.compile(r"\bCertificate\(|replace\(\s*[\w.]*certificate\b")
    makers = {module[0] for module, file in FILES.items() if made.search(file.read_text("utf-8"))}
    assert makers == {"_certify"}
