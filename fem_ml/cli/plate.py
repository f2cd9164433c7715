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
AllLoads = Annotated[bool, typer.Option("--all-loads", help="Add shear tractions and body forces.")]
Preset = Annotated[str, typer.Option(help="default, or paper for the published method.")]
Law = Annotated[str, typer.Option(help="H: network; matrix or hooke on the linear plate; ogden on its own.")]
Minutes = Annotated[float, typer.Option(help="The longest that the paper's method trains.")]


@app.command()
def run(
    material: Material,
    output: Output,
    samples: Samples = None,
    mesh: Mesh = None,
    all_loads: AllLoads = False,
    preset: Preset = "default",
    law: Law = "network",
    steps: Steps = 8000,
    minutes: Minutes = 30,
    seed: Seed = 0,
    overwrite: Overwrite = False,
) -> None:
    """Generate, train and check."""
    report = fem_ml.plate.run(
        material,
        output,
        samples=samples,
        mesh=mesh,
        all_loads=all_loads,
        seed=seed,
        overwrite=overwrite,
        preset=preset,
        law=law,
        steps=steps,
        minutes=minutes,
    )
    show(report)


@app.command()
def generate(
    material: Material,
    output: Output,
    samples: Samples = None,
    mesh: Mesh = None,
    all_loads: AllLoads = False,
    seed: Seed = 0,
    overwrite: Overwrite = False,
) -> None:
    """Solve the plate under random loads, on all ranks."""
    batch = fem_ml.plate.generate(
        material, output, samples=samples, mesh=mesh, all_loads=all_loads, seed=seed, overwrite=overwrite
    )
    say(f"{batch.stored} samples: {batch.path}")


@app.command()
def train(
    directory: Directory,
    preset: Preset = "default",
    law: Law = "network",
    steps: Steps = 8000,
    minutes: Minutes = 30,
    seed: Seed = 0,
    overwrite: Overwrite = False,
) -> None:
    """Train a PGNNIV on the loads and displacements."""
    path = fem_ml.plate.train(
        directory, overwrite=overwrite, preset=preset, law=law, steps=steps, minutes=minutes, seed=seed
    )
    say(f"Law: {path}")


@app.command()
def check(directory: Directory, other_mesh: Mesh = None) -> None:
    """Score it on held-out loads, and solve with its law in DOLFINx."""
    show(fem_ml.plate.check(directory, other_mesh=other_mesh))


@app.command()
def reproduce(
    output: Output = Path("reproduction"),
    quick: Annotated[bool, typer.Option("--quick", help="Small versions of everything, in minutes.")] = False,
    minutes: Annotated[float | None, typer.Option(help="Cap on each run of the paper's method; 30 by default.")] = None,
    only: Annotated[str, typer.Option(help="Only jobs whose names contain this: paper, default, noise, E3...")] = "",
) -> None:
    """The paper's tables, beside its method's and ours. Run again, it goes on where it was."""
    show(fem_ml.plate.reproduce(output, quick=quick, minutes=minutes, only=only))
