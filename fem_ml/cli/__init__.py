"""The command line: parsing and printing only. Heavy imports wait until a command runs."""

import os
import sys

import typer

from fem_ml.cli import discover, fracture, plate
from fem_ml.cli.printing import is_root

_PACKAGES = dict.fromkeys(["dolfinx", "ufl", "basix", "petsc4py"], "DOLFINx") | {"vtkmodules": "VTK"}

app = typer.Typer(
    help="Learn material laws from displacements and forces, and run them inside DOLFINx.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
app.add_typer(plate.app, name="plate")
app.add_typer(fracture.app, name="fracture")
app.command()(discover.discover)


def main() -> None:
    try:
        app()
    except ModuleNotFoundError as error:
        package = (error.name or "").partition(".")[0]
        _fail(f"this command needs {_PACKAGES.get(package, package)}, which is not installed")
    except OSError as error:
        _fail(f"{error.filename}: {error.strerror}" if error.filename else str(error))
    except MemoryError as error:
        _fail(f"out of memory. {error}")
    except (ValueError, IndexError, RuntimeError) as error:
        _fail(str(error))


def _fail(message: str) -> None:
    # torchrun's processes fail each on their own.
    if is_root() or "TORCHELASTIC_RUN_ID" in os.environ:
        print(f"error: {message}", file=sys.stderr)
    sys.exit(1)
