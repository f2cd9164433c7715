"""Learning from displacements and forces. Needs torch and scipy alone."""

from fem_ml.learn.equilibrium import Equilibrium
from fem_ml.learn.experiment import Experiment
from fem_ml.learn.fitting import Fit, fit, learn_law
from fem_ml.learn.loads import body_load, surface_load
from fem_ml.learn.mesh import Mesh
from fem_ml.learn.pgnniv import PGNNIV, train
from fem_ml.learn.predictor import Predictor

__all__ = [
    "PGNNIV",
    "Equilibrium",
    "Experiment",
    "Fit",
    "Mesh",
    "Predictor",
    "body_load",
    "fit",
    "learn_law",
    "surface_load",
    "train",
]
