"""How far a predicted run is from the true one."""

import numpy as np
from skimage.metrics import structural_similarity

from fem_ml.fracture.run import Run

# The frames that SSIM is averaged over, and the side of its window.
_SSIM_FRAMES, _WINDOW = 8, 7


def dice(ours: np.ndarray, true: np.ndarray) -> float:
    """Of two boolean images. Two empty ones agree."""
    return float(2 * (ours & true).sum() / total) if (total := ours.sum() + true.sum()) else 1.0


def growth(run: Run) -> np.ndarray:
    """(ny, nx): the cells that crack after the first frame."""
    return (run.onset > 0) & (run.onset < len(run.times))


def errors(ours: Run, true: Run) -> dict[str, float]:
    """Of one plate, in SI units. Errors of quantities are absolute, and averaged over the frames."""
    a, b, misfit = ours.quantities, true.quantities, (ours.stress - true.stress).ravel()
    gaps = {
        "crack_count": abs(a.crack_count - b.crack_count).mean(),
        "length_distribution": abs(a.length_counts - b.length_counts).sum(1).mean(),
        "max_stress": abs(a.max_stress - b.max_stress).mean(),
    }
    sizes = b.crack_count.mean(), b.crack_count.mean(), abs(b.max_stress).mean()
    values = {
        "dice": dice(growth(ours) & (true.onset > 0), growth(true)),
        **gaps,
        "failure_time": abs(a.survival - b.survival),
        "damaged_fraction": abs(a.damaged_fraction - b.damaged_fraction).mean(),
        "stress_mse": misfit @ misfit / len(misfit),
        "ssim": _similarity(ours.stress[:, 1], true.stress[:, 1]),
        # The paper's figure: its three quantities weigh the same.
        "qoi": np.mean([gap / (size or 1) for gap, size in zip(gaps.values(), sizes, strict=True)]),
    }
    return {name: float(value) for name, value in values.items()}


def levels(run: Run) -> dict[str, float]:
    """What biases are taken of."""
    return {
        "max_stress": float(run.max_stress.mean()),
        "peak_stress": float(run.max_stress.max()),
        "failure_time": run.quantities.survival,
    }


def coverage(ours: Run, true: Run) -> dict[str, float]:
    """The share of frames in which each interval holds the truth."""
    shares = {}
    for name, (low, high) in ours.quantities.intervals.items():
        value = np.float32(true.quantities.survival if name == "failure_time" else getattr(true.quantities, name))
        shares[name] = float(np.mean((np.float32(low) <= value) & (value <= np.float32(high))))
    return shares


def _similarity(ours: np.ndarray, true: np.ndarray) -> float:
    frames = np.linspace(len(true) - 1, 0, _SSIM_FRAMES, endpoint=False).round().astype(int)
    padding = [(0, 0), *((0, max(0, _WINDOW - size)) for size in true.shape[1:])]
    pair = (np.pad(images[frames], padding, "edge") for images in (ours, true))
    return structural_similarity(*pair, win_size=_WINDOW, data_range=np.ptp(true) or 1.0, channel_axis=0)
