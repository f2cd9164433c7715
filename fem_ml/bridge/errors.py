"""The ways a solve can fail. Each is raised on every rank, with the solution left as it was."""


class ConvergenceError(RuntimeError):
    """Newton's method found no equilibrium."""


class ExtrapolationError(RuntimeError):
    """The solution lies outside the strains that a learned law's data covered."""
