"""Fit a specimen, re-simulate it, and keep the law only if it explains the measurements."""

from dataclasses import dataclass
from pathlib import Path

from fem_ml import learn
from fem_ml.discovery import reporting
from fem_ml.discovery.replay import Replay
from fem_ml.laws import Law
from fem_ml.laws.base import Kinematics
from fem_ml.model_files import save
from fem_ml.report import Report
from fem_ml.specimens import read_specimen


@dataclass
class Discovery:
    law: Law
    #: The specimen as the law would have it.
    replay: Replay
    report: Report | None


def discover(
    specimen: str | Path,
    directory: str | Path | None = None,
    *,
    small_strain: bool = False,
    isotropic: bool = True,
    seed: int = 0,
    overwrite: bool = False,
) -> Discovery:
    """Learn an energy network from specimen.toml. `directory` receives law.safetensors and the report.

    Raises ValueError, and writes nothing, if the law does not reproduce the measurements.
    """
    folder = None if directory is None else Path(directory)
    for name in ("law.safetensors", "report.json", "report.html"):
        if folder is not None and (folder / name).exists() and not overwrite:
            raise FileExistsError(f"{folder / name} exists; choose another folder, or overwrite it")
    measured = read_specimen(specimen)
    try:
        kinematics: Kinematics = "small" if small_strain else "finite"
        fit = learn.learn_law(measured.experiment, kinematics, measured.setting, isotropic=isotropic, seed=seed)
        replay = Replay.of(fit.law, measured.experiment)
        replay.require_agreement(isotropic)
    except ValueError as error:
        raise ValueError(f"{specimen}: {error}") from error
    law = fit.law.cpu()
    if folder is None:
        return Discovery(law, replay, None)
    save(law, folder / "law.safetensors")
    return Discovery(law, replay, reporting.write(folder, Path(specimen), measured, fit, replay))
