"""What a prediction stands beside: two nulls that it must beat, and reruns that it hardly can."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from scipy import ndimage

from fem_ml.fracture import scores
from fem_ml.fracture.case import Case
from fem_ml.fracture.geometry import Geometry
from fem_ml.fracture.quantities import NEVER, Quantities
from fem_ml.fracture.run import Run
from fem_ml.fracture.run_files import Runs
from fem_ml.fracture.simulator import Plate
from fem_ml.fracture.surrogates.domain import Domain
from fem_ml.fracture.surrogates.examples import COUNT, FRACTION, LENGTHS, MAX_STRESS

#: From the true run to a guess at it.
Guess = Callable[[Run], Run]


def repeating(frame: int) -> Guess:
    """Nothing changes after this frame."""

    def guess(true: Run) -> Run:
        held, q = np.minimum(np.arange(len(true.times)), frame), true.quantities
        series = {
            name: getattr(q, name)[held] for name in ("crack_count", "length_counts", "damaged_fraction", "max_stress")
        }
        quantities = replace(q, **series, failure_time=q.failure_time if q.survival <= q.times[frame] else None)
        onset = np.where(true.onset <= frame, true.onset, NEVER)
        return replace(true, onset=onset, stress=true.stress[held], quantities=quantities)

    return guess


def training_mean(predicted: Runs, truth: Runs) -> Guess:
    """The same for every plate. Its cracked cells are the likeliest ones, as many as suit the null's score best."""
    stress, chances, series, survival = (
        predicted.file.attrs[f"mean_{name}"] for name in ("stress", "growth", "series", "survival")
    )
    domain = Domain.of_runs(truth)
    stress = np.tensordot(domain.interpolation.astype(np.float32), stress, 1)
    onsets = truth.datasets["onset"][:200]

    def score(threshold: float) -> float:
        return sum(scores.dice((chances[-1] > threshold) & (o > 0), (o > 0) & (o < NEVER)) for o in onsets)

    cracked = chances > max(np.quantile(chances[-1], np.linspace(0, 1, 21)), key=score)
    onset = np.where(cracked[-1], domain.keys[cracked.argmax(0)], NEVER)

    def guess(true: Run) -> Run:
        failure, edges = float(np.interp(survival, range(domain.frames), true.times)), true.quantities.length_edges
        count, lengths, fraction, peaks = (series[:, column] for column in (COUNT, LENGTHS, FRACTION, MAX_STRESS))
        quantities = Quantities(true.times, count, lengths, edges, fraction, peaks, failure)
        return replace(true, onset=np.where(true.onset == 0, 0, onset), stress=stress, quantities=quantities)

    return guess


def reruns(case: Case, solid: np.ndarray) -> dict[str, Guess]:
    """The simulator itself, with its input slightly changed."""
    tougher = case.changed(material=case.material.model_copy(update={"Gc": 1.001 * case.material.Gc}))
    rng = np.random.default_rng(0)

    def moved(true: Run) -> Run:
        labels, count = ndimage.label(true.initial_cracks, np.ones((3, 3)))
        moves, cracked = rng.choice([(0, 1), (1, 0), (0, -1), (-1, 0)], count + 1), np.zeros_like(solid)
        places = (np.argwhere(labels) + moves[labels[labels > 0]]).clip(0, np.subtract(solid.shape, 1))
        cracked[*places.T] = True
        return Plate(Geometry(case, solid), cracked).run()

    return {
        "rerun, Gc +0.1%": lambda true: Plate(Geometry(tougher, solid), true.initial_cracks).run(),
        "rerun, cracks moved a cell": moved,
    }
