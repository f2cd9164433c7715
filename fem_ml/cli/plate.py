"""fem-ml plate"""

from pathlib import Path
from typing import Annotated

import typer

import fem_ml
from fem_ml.cli.options import Output, Overwrite, Seed
from fem_ml.cli.printing import say, show

app = typer.Typer(help="The PGNNIV paper's biaxial plate.", no_args_is_help=True, rich_markup_mode=None)

Material = Annotated[str, typer.Argument(help="linear, softening, hardening or ogden.")]
Directory = Annotated[Path, typer.Argument(metavar="DIR", help="The folder of the earlier steps.")]
Samples = Annotated[int | None, typer.Option(help="Load cases to solve; the paper's count by default.")]
Mesh = Annotated[
    Path | None, typer.Option(metavar="FILE", help="A mesh with edges tagged left, bottom, right and top.")
]
Steps = Annotated[int, typer.Option(min=1, help="Optimiser steps for the predictor Y.")]


@app.command()
def run(
    material: Material,
    output: Output,
    samples: Samples = None,
    mesh: Mesh = None,
    steps: Steps = 8000,
    seed: Seed = 0,
    overwrite: Overwrite = False,
) -> None:
    """Generate, train and check."""
    show(fem_ml.plate.run(material, output, samples=samples, mesh=mesh, steps=steps, seed=seed, overwrite=overwrite))


@app.command()
def generate(
    material: Material,
    output: Output,
    samples: Samples = None,
    mesh: Mesh = None,
    seed: Seed = 0,
    overwrite: Overwrite = False,
) -> None:
    """Solve the plate under random loads, on all ranks."""
    batch = fem_ml.plate.generate(material, output, samples=samples, mesh=mesh, seed=seed, overwrite=overwrite)
    say(f"{batch.stored} samples: {batch.path}")


@app.command()
def train(directory: Directory, steps: Steps = 8000, seed: Seed = 0, overwrite: Overwrite = False) -> None:
    """Train a PGNNIV on the loads and displacements."""
    say(f"Law: {fem_ml.plate.train(directory, steps=steps, seed=seed, overwrite=overwrite)}")


@app.command()
def check(directory: Directory, other_mesh: Mesh = None) -> None:
    """Score it on held-out loads, and solve with its law in DOLFINx."""
    show(fem_ml.plate.check(directory, other_mesh=other_mesh))
