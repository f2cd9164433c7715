"""Training a surrogate on files of runs."""

import hashlib
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from fem_ml.fracture.surrogates.base import Surrogate
from fem_ml.fracture.surrogates.examples import Corpus
from fem_ml.fracture.surrogates.settings import Settings
from fem_ml.fracture.surrogates.team import team
from fem_ml.fracture.surrogates.trainer import Trainer
from fem_ml.model_files import save
from fem_ml.parallel import once
from fem_ml.report import Report, Section, Table, figures
from fem_ml.resuming import TrainingFolder


def train(
    runs: str | Path | Sequence[str | Path], directory: str | Path, *, overwrite: bool = False, **settings: Any
) -> Path:
    """Train a surrogate, and return the path of `directory`/model.safetensors. Run again, it goes on where it was.

    `settings` are those of `surrogates.settings.Settings`. Under torchrun, all processes share the work.
    """
    paths = [runs] if isinstance(runs, str | Path) else runs
    return once(lambda: _train(paths, Path(directory), Settings(**settings), overwrite))


def _train(paths: Sequence[str | Path], directory: Path, chosen: Settings, overwrite: bool) -> Path:
    started, corpus = time.monotonic(), Corpus(paths)
    settings = {"data": _digest(corpus), **chosen.model_dump()}
    with team() as members:
        folder = TrainingFolder(directory, ["model.safetensors", "report.json", "report.html"], settings, overwrite)
        if folder.is_finished:
            return folder.model_path
        trainer = Trainer(chosen.build(corpus.domain), corpus, chosen, members)
        history = trainer.run(folder.snapshot, started)
        if members.rank == 0:
            with folder.finishing(history):
                _report(directory, trainer.average, settings, history)
                for weight in trainer.average.parameters():
                    weight.data = weight.data.half()
                save(trainer.average, folder.model_path)
        members.total(0)
    return folder.model_path


def _digest(corpus: Corpus) -> str:
    digest = hashlib.sha256(corpus.domain.model_dump_json().encode())
    for runs in corpus.files:
        for start in range(0, len(runs), 1000):
            digest.update(runs.datasets["max_stress"][start : start + 1000].tobytes())
            digest.update(runs.datasets["damaged_fraction"][start : start + 1000].tobytes())
    return digest.hexdigest()


def _report(directory: Path, model: Surrogate, settings: dict[str, Any], history: dict[str, Any]) -> None:
    figure, (ax,) = figures.panels(1)
    for name, label in (("loss", "one training batch"), ("validation_loss", "validation")):
        ax.plot(history["step"], history[name], ".-", label=label)
    ax.set(xlabel="step", ylabel="loss")
    ax.legend(frameon=False)
    facts = {
        "model": model.name,
        "weights": sum(weight.numel() for weight in model.parameters()),
        "training runs": history["training_runs"],
        "validation runs": history["validation_runs"],
        "steps": history["step"][-1],
        "minutes": f"{history['seconds'][-1] / 60:.1f}",
        "least validation loss": f"{min(history['validation_loss']):.4f}",
    }
    section = Section("Training", "The weights with the least validation loss are kept.", None, [figure])
    summary = Table(["", "value"], [[name, str(value)] for name, value in facts.items()])
    Report.write(directory, "A fracture surrogate", {"settings": settings, **history}, summary, [section])
