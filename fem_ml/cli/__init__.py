"""The command line: parsing and printing only. Heavy imports wait until a command runs."""

import sys

import typer

from fem_ml.cli import discover, fracture, plate
from fem_ml.cli.printing import is_root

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
    except (ValueError, IndexError, OSError, RuntimeError, ModuleNotFoundError) as error:
        missing = isinstance(error, ModuleNotFoundError) and error.name
        if is_root():
            print(
                f"error: this command needs {missing}, which is not installed" if missing else f"error: {error}",
                file=sys.stderr,
            )
        sys.exit(1)
