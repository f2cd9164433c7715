"""A fracture case that is simulated and learned in moments."""

from fem_ml.fracture import Case, RandomCracks

SMALL = Case(
    size=(1.0, 1.25), cells=32, frames=14, cracks=RandomCracks(count=3, length=0.2), loading={"duration": 3e-3}
)
