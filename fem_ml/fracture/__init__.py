"""Brittle fracture: a simulator, other solvers' results, and their quantities of interest."""

from fem_ml.fracture.case import Case, Loading, Material, RandomCracks
from fem_ml.fracture.coarsening import coarsen, coarsen_as_the_paper
from fem_ml.fracture.exporting import export
from fem_ml.fracture.importing import import_runs
from fem_ml.fracture.quantities import Quantities, crack_lengths, measure, onset_of
from fem_ml.fracture.run import Run
from fem_ml.fracture.run_files import Runs
from fem_ml.fracture.simulation import generate, plate, simulate

#: The runs of a file, as a sequence.
open = Runs

__all__ = [
    "Case",
    "Loading",
    "Material",
    "Quantities",
    "RandomCracks",
    "Run",
    "Runs",
    "coarsen",
    "coarsen_as_the_paper",
    "crack_lengths",
    "export",
    "generate",
    "import_runs",
    "measure",
    "onset_of",
    "open",
    "plate",
    "simulate",
]
