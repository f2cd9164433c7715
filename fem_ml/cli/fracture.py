"""fem-ml fracture"""

from pathlib import Path
from typing import Annotated

import typer

import fem_ml
from fem_ml.cli.options import Overwrite, Seed
from fem_ml.cli.printing import say

app = typer.Typer(
    help="Brittle fracture: simulate, import and predict it.", no_args_is_help=True, rich_markup_mode=None
)

File = Annotated[Path, typer.Option("--output", "-o", metavar="FILE", help="The file to write.")]
Runs = Annotated[Path, typer.Argument(help="An HDF5 file of runs.")]


@app.command()
def generate(
    output: File,
    samples: Annotated[int, typer.Option(min=1, help="Runs, each with new random cracks.")] = 1,
    case: Annotated[Path | None, typer.Option(metavar="TOML", help="The plate; concrete by default.")] = None,
    seed: Seed = 0,
    overwrite: Overwrite = False,
) -> None:
    """Simulate runs, on all ranks."""
    batch = fem_ml.fracture.generate(samples, output, case, seed, overwrite)
    say(f"{batch.stored} runs: {batch.path}")


@app.command("import")
def import_(
    files: Annotated[list[Path], typer.Argument(help="XDMF, PVD or Exodus files, or numbered VTU files.")],
    output: File,
    damage: Annotated[str, typer.Option(help="The damage field's name.")] = "damage",
    stress: Annotated[str | None, typer.Option(help="The stress tensor's name, or XX,YY,XY.")] = None,
    cells: Annotated[int, typer.Option(help="Across the width of the fine grid.")] = 128,
    coarsening: Annotated[int, typer.Option(help="Fine cells along a frame's cell.")] = 4,
    frames: Annotated[int | None, typer.Option(help="Pick this many, evenly in time.")] = None,
    threshold: Annotated[float, typer.Option(help="Damage above which a point is cracked.")] = 0.9,
    scale: Annotated[float, typer.Option(help="The files' unit of length, in metres.")] = 1.0,
    overwrite: Overwrite = False,
) -> None:
    """Resample another solver's results to runs."""
    fem_ml.fracture.import_runs(
        files,
        output,
        damage=damage,
        stress=stress,
        cells=cells,
        coarsening=coarsening,
        frames=frames,
        threshold=threshold,
        scale=scale,
        overwrite=overwrite,
    )
    say(f"Runs: {output}")


@app.command()
def export(
    runs: Runs,
    output: File,
    run: Annotated[int, typer.Option(help="Which run, counted from 0.")] = 0,
    overwrite: Overwrite = False,
) -> None:
    """Write a run for ParaView (.pvd), or as an animation (.gif)."""
    say(str(fem_ml.fracture.export(fem_ml.fracture.open(runs)[run], output, overwrite)))
