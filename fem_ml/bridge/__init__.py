"""A torch law inside a UFL form, solved by PETSc SNES."""

from fem_ml.bridge.checkpoint import Checkpoint
from fem_ml.bridge.errors import ConvergenceError, ExtrapolationError
from fem_ml.bridge.problem import NonlinearProblem
from fem_ml.bridge.stress_function import Stress, stress
from fem_ml.bridge.tape import Solution

__all__ = ["Checkpoint", "ConvergenceError", "ExtrapolationError", "NonlinearProblem", "Solution", "Stress", "stress"]
