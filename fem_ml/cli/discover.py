"""fem-ml discover"""

from pathlib import Path
from typing import Annotated

import typer

import fem_ml
from fem_ml.cli.options import Output, Overwrite, Seed
from fem_ml.cli.printing import say, show

_LAWS = "network, formula, linear, neo-hookean, mooney-rivlin, yeoh, gent, arruda-boyce, ogden or holzapfel."


def discover(
    specimens: Annotated[list[Path], typer.Argument(help="One or more specimen.toml files of one material.")],
    output: Output = Path("discovered"),
    law: Annotated[str, typer.Option(help=_LAWS)] = "network",
    symmetry: Annotated[str, typer.Option(help="auto, isotropic, one-fibre or two-fibres.")] = "auto",
    seed: Seed = 0,
    overwrite: Overwrite = False,
) -> None:
    """Find a material's law from displacements and forces, or from test curves."""
    found = fem_ml.discover(specimens, output, law=law, symmetry=symmetry, seed=seed, overwrite=overwrite)
    assert found.report is not None
    show(found.report)
    say("\n".join([*found.notes, f"Law: {output / 'law.safetensors'}"]))
