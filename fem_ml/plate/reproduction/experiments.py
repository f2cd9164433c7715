"""One of the paper's experiments by one method: its errors, and how soon it reaches the published ones."""

import time
from pathlib import Path
from typing import Any

from fem_ml.learn import PGNNIV
from fem_ml.plate import measures
from fem_ml.plate.checking import HeldOut, plug_back
from fem_ml.plate.data import PlateData
from fem_ml.plate.published import Published
from fem_ml.plate.training import Settings
from fem_ml.resuming import Snapshot

#: Ever longer trainings, as H's iterations and Y's steps. The first that is as good as the paper is timed.
_BUDGETS = ((6, 100), (12, 250), (21, 500), (36, 1000), (60, 2000))
# The paper's method is scored each time that it has run this much longer.
_INTERVAL = 1.15


def by_default(data: Path, published: Published, settings: Settings) -> dict[str, Any]:
    training, test = PlateData.read(data)
    truth, reached = HeldOut(test), None

    def timed(**limits: int) -> tuple[PGNNIV, float]:
        started = time.perf_counter()
        return settings.model_copy(update=limits).train(training, Snapshot(None, {})), time.perf_counter() - started

    trained, seconds = timed()
    result = _result(truth, trained, seconds)
    for iterations, steps in _BUDGETS:
        short, elapsed = timed(iterations=iterations, steps=steps)
        if _as_good(truth.errors(short.law, short.predictor), published):
            reached = elapsed
            break
    return result | {"reached": reached or (seconds if _as_good(result["errors"], published) else None)}


def by_the_paper(data: Path, published: Published, settings: Settings, unfinished: Path) -> dict[str, Any]:
    training, test = PlateData.read(data)
    truth, described = HeldOut(test), {"data": training.digest(), **settings.model_dump()}
    snapshot, scores = Snapshot(unfinished, described), Snapshot(unfinished.with_suffix(".scores"), described)
    seen = scores.restore() or {"scored": 1.0, "reached": None, "seconds": 0.0}

    def watch(trained: PGNNIV, seconds: float) -> None:
        seen["seconds"] = seconds
        if seen["reached"] is None and seconds > _INTERVAL * seen["scored"]:
            seen["scored"] = seconds
            if _as_good(truth.errors(trained.law, trained.predictor), published):
                seen["reached"] = seconds
            scores.store(seen)

    trained = settings.train(training, snapshot, watch)
    result = _result(truth, trained, max(seen["seconds"], seen["scored"]))
    snapshot.discard()
    scores.discard()
    return result | {
        "reached": seen["reached"] or (result["seconds"] if _as_good(result["errors"], published) else None)
    }


def _as_good(errors: dict[str, float], published: Published) -> bool:
    return all(errors[name] <= error for name, error in published.errors.items())


def _result(truth: HeldOut, trained: PGNNIV, seconds: float) -> dict[str, Any]:
    law, predictor = trained.law.cpu().requires_grad_(False), trained.predictor.cpu()
    solves = plug_back(law, truth.test.mesh, truth.test)
    return {
        "errors": truth.errors(law, predictor),
        "parameters": measures.parameters(law),
        "plug_back": None if solves.failures else solves.errors["displacement"],
        "seconds": seconds,
        "curves": [vars(curve) for curve in truth.curves(law)],
    }
