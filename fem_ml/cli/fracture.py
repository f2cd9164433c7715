"""fem-ml fracture"""

from pathlib import Path
from typing import Annotated

import typer

import fem_ml
from fem_ml.cli.options import Output, Overwrite, Seed
from fem_ml.cli.printing import say, show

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
def train(
    runs: Annotated[list[Path], typer.Argument(help="HDF5 files of runs, all of one plate.")],
    output: Output,
    model: Annotated[
        str, typer.Option(help="st-lstm or direct; of the paper's, st-lstm, conv-lstm or lstm.")
    ] = "st-lstm",
    preset: Annotated[str, typer.Option(help="default, or paper for the paper's models.")] = "default",
    minutes: Annotated[float, typer.Option(help="The most time to take.")] = 60.0,
    steps: Annotated[int | None, typer.Option(help="Train this many steps, which is reproducible.")] = None,
    width: Annotated[int | None, typer.Option(help="Channels of the network.")] = None,
    layers: Annotated[int | None, typer.Option(help="Recurrent layers.")] = None,
    derivatives: Annotated[bool | None, typer.Option(help="Whether the paper's models use those of stress.")] = None,
    loss: Annotated[list[str] | None, typer.Option(metavar="NAME=WEIGHT", help="Reweigh a term of the loss.")] = None,
    batch: Annotated[int | None, typer.Option(help="Runs in each step, over all processes.")] = None,
    validation: Annotated[int | None, typer.Option(help="Runs to keep out of training.")] = None,
    seed: Seed = 0,
    overwrite: Overwrite = False,
) -> None:
    """Train a surrogate; under torchrun, on several devices."""
    losses = dict(term.partition("=")[::2] for term in loss or ())
    network = {"model": model, "preset": preset, "width": width, "layers": layers, "derivatives": derivatives}
    schedule = {"minutes": minutes, "steps": steps, "batch": batch, "validation": validation, "seed": seed}
    say(f"Model: {fem_ml.fracture.train(runs, output, overwrite=overwrite, losses=losses, **network, **schedule)}")


@app.command()
def predict(
    model: Annotated[Path, typer.Argument(help="A model file, or 'pretrained' for the default concrete plate.")],
    plates: Annotated[Path, typer.Argument(help="Runs (.h5), a case (.toml), or a table of cracks: x0, y0, x1, y1.")],
    output: File,
    extrapolate: Annotated[bool, typer.Option("--extrapolate", help="Admit cracks unlike those in training.")] = False,
    overwrite: Overwrite = False,
) -> None:
    """Predict runs from their initial cracks."""
    runs = fem_ml.fracture.open(
        fem_ml.fracture.predict(model, plates, output, extrapolate=extrapolate, overwrite=overwrite)
    )
    if len(runs) == 1:
        found = runs[0].quantities
        limits = found.intervals.get("failure_time")
        when = "none" if found.failure_time is None else f"after {found.failure_time:.3g} s"
        say(f"Failure: {when}" + ("" if limits is None else f" (90%: {limits[0]:.3g} to {limits[1]:.3g} s)"))
    say(f"Predicted: {output}")


@app.command()
def evaluate(
    predicted: Annotated[Path, typer.Argument(help="What predict wrote.")],
    runs: Runs,
    output: Output,
    against: Annotated[list[Path] | None, typer.Option(help="Another model's predictions.")] = None,
    floor: Annotated[int, typer.Option(min=0, help="Plates to simulate again with slightly changed input.")] = 0,
    overwrite: Overwrite = False,
) -> None:
    """Score predictions beside two nulls, and write a report."""
    show(fem_ml.fracture.evaluate(predicted, runs, output, against=against or (), floor=floor, overwrite=overwrite))


@app.command()
def export(
    runs: Runs,
    output: File,
    run: Annotated[int, typer.Option(help="Which run, counted from 0.")] = 0,
    overwrite: Overwrite = False,
) -> None:
    """Write a run for ParaView (.pvd), or as an animation (.gif)."""
    say(str(fem_ml.fracture.export(fem_ml.fracture.open(runs)[run], output, overwrite)))
