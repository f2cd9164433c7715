"""Imports run one way, and heavy ones wait until they are needed."""

import ast
import sys

import pytest
from programs import ROOT, run

LAYERS = [
    {"atomic", "parallel", "progress", "journal", "laws", "settings"},
    {"hdf5", "resuming", "paraview", "model_files"},
    {"batch_file", "learn", "bridge"},
    {"batch", "specimens", "report"},
    {"plate", "discovery", "fracture"},
    {"cli"},
    {"__main__"},
]
LEVEL = {name: level for level, names in enumerate(LAYERS) for name in names}


def imports(path):
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


@pytest.mark.parametrize("part", LEVEL)
def test_each_part_imports_only_lower_layers(part):
    files = [*ROOT.glob(f"fem_ml/{part}.py"), *ROOT.glob(f"fem_ml/{part}/**/*.py")]
    used = {name.split(".")[1] for path in files for name in imports(path) if name.startswith("fem_ml.")} - {part}
    assert files and all(LEVEL[name] < LEVEL[part] for name in used)


def test_training_needs_neither_dolfinx_nor_a_mesh_library():
    absent = "import sys; sys.modules.update(dict.fromkeys(['dolfinx', 'ufl', 'basix', 'petsc4py', 'meshio', 'gmsh']))"
    result = run(sys.executable, "-c", f"{absent}; import fem_ml; fem_ml.plate.train, fem_ml.learn.train, fem_ml.load")
    assert result.returncode == 0, result.stderr


def test_the_command_line_starts_without_torch():
    assert run(sys.executable, "-c", "import sys, fem_ml.cli; print('torch' in sys.modules)").stdout == "False\n"
