"""Imports run one way, and heavy ones wait until they are needed."""

import ast
import re
import runpy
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


@pytest.mark.parametrize("part", sorted(LEVEL))
def test_each_part_imports_only_lower_layers(part):
    files = [*ROOT.glob(f"fem_ml/{part}.py"), *ROOT.glob(f"fem_ml/{part}/**/*.py")]
    used = {name.split(".")[1] for path in files for name in imports(path) if name.startswith("fem_ml.")} - {part}
    assert files and all(LEVEL[name] < LEVEL[part] for name in used)


def test_the_api_reference_is_current():
    built = runpy.run_path(ROOT / "docs" / "build_api.py")["page"]()
    assert built == (ROOT / "docs" / "api.md").read_text(), "run python docs/build_api.py"


def test_links_in_the_manual_lead_somewhere():
    for page in [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")]:
        for name, anchor in re.findall(r"\]\((?!http)([^)# ]*)#?([^) ]*)\)", page.read_text()):
            target = page.parent / name if name else page
            assert target.exists(), (page, name)
            assert not anchor or f"# {anchor.replace('-', ' ')}\n" in target.read_text().lower(), (page, anchor)


def test_the_command_line_starts_without_torch():
    assert (
        run(
            sys.executable, "-c", "import sys, fem_ml.cli; print(bool({'torch', 'numpy', 'mpi4py'} & set(sys.modules)))"
        ).stdout
        == "False\n"
    )
