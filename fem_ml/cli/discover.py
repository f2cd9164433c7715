"""fem-ml discover"""

from pathlib import Path
from typing import Annotated

import typer

import fem_ml
from fem_ml.cli.options import Output, Overwrite, Seed
from fem_ml.cli.printing import say, show


def discover(
    specimen: Annotated[Path, typer.Argument(help="A specimen.toml.")],
    output: Output = Path("discovered"),
    small_strain: Annotated[bool, typer.Option("--small-strain", help="Learn a small-strain law.")] = False,
    anisotropic: Annotated[bool, typer.Option("--anisotropic", help="Assume no material symmetry.")] = False,
    seed: Seed = 0,
    overwrite: Overwrite = False,
) -> None:
    """Learn a law from a specimen's displacements and forces."""
    found = fem_ml.discover(
        specimen, output, small_strain=small_strain, isotropic=not anisotropic, seed=seed, overwrite=overwrite
    )
    assert found.report is not None
    show(found.report)
    say(f"Law: {output / 'law.safetensors'}")
