"""The training loop. Its state is a function of the step, so that a resumed run equals an uninterrupted one."""

import copy
import itertools
import math
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from fem_ml.fracture.surrogates.base import Surrogate
from fem_ml.fracture.surrogates.examples import Cache, Corpus, Examples
from fem_ml.fracture.surrogates.losses import LOSSES
from fem_ml.fracture.surrogates.settings import Settings
from fem_ml.fracture.surrogates.team import Team
from fem_ml.progress import progress
from fem_ml.resuming import Snapshot

_WARM_UP, _PATIENCE, _MOST_AVERAGED_RUNS = 30, 8, 1000
# Between two validations: about an epoch, within these numbers of runs for each validation run.
_INTERVAL = (4, 16)
# The most bytes of runs that stay in memory. A job may have far less of a shared machine than looks free.
_CACHE = {"cpu": 2e9, "cuda": 4e10}


class Trainer:
    def __init__(self, model: Surrogate, corpus: Corpus, settings: Settings, team: Team) -> None:
        self.settings, self.team = settings, team
        self._read = Cache(
            corpus, model.training_frames, team.device, min(team.free_memory() / 4, _CACHE[team.device.type])
        ).read
        held = settings.validation or min(model.most_validation_runs, max(1, len(corpus) // 5))
        if held >= len(corpus):
            raise ValueError(f"{len(corpus)} runs leave none to train on, after {held} for validation")
        self.validation, self.training = np.split(np.random.default_rng(settings.seed).permutation(len(corpus)), [held])
        self.losses = {name: weight for name, weight in (model.losses | settings.losses).items() if weight}
        self._batch = max(min(settings.batch or model.batch_size, len(self.training)), team.size)
        self._epoch = max(1, len(self.training) // self._batch)

        some = self.training[:_MOST_AVERAGED_RUNS]
        model.statistics.gather(corpus.read(part, model.domain.keys) for part in self._split(some))
        model.solid.copy_(torch.from_numpy(corpus.solid))
        model.arrange_memory()
        self.model = model.to(team.device)
        #: Weights averaged over the latest steps. These are validated and kept.
        self.average = copy.deepcopy(model).eval().requires_grad_(False)
        self._optimisers = model.optimisers()
        self._rates = [optimiser.defaults["lr"] for optimiser in self._optimisers]

    def run(self, snapshot: Snapshot, started: float) -> dict[str, Any]:
        """Leaves `average` at its best and calibrated, and returns the record. The clock began at `started`."""
        settings, parts = self.settings, [self.model, self.average, *self._optimisers]
        state: dict[str, Any] = snapshot.restore() or {"step": 0, "seconds": 0.0, "history": []}
        for part, stored in zip(parts, state.get("parts", ()), strict=False):
            part.load_state_dict(stored)  # type: ignore[attr-defined]
        network, earlier = self.team.synchronised(self.model), state["seconds"]
        steps, limit = settings.steps or self.model.epochs * self._epoch, 60 * settings.minutes
        least, most = (math.ceil(runs * len(self.validation) / self._batch) for runs in _INTERVAL)
        interval = min(max(self._epoch, least), most)
        done, losses, batches = state.get("done", 0.0), state["history"], self._batches(state["step"])
        with progress("training, %", 100, self.team.rank == 0) as report, torch.random.fork_rng([]):
            while done < 1:
                began = time.monotonic()
                rate = min(1, (state["step"] + 1) / _WARM_UP, 1.5 * (1 - done))
                loss = self._step(network, next(batches), state["step"], rate)
                state["step"] += 1
                # Time is kept back for the last validation and the calibration: a third of a step for each batch.
                reserve = (time.monotonic() - began) * (1 + 2 * len(self._split(self.validation)) / 3)
                clock = np.array([earlier + time.monotonic() - started, reserve]) / self.team.size
                state["seconds"], reserve = self.team.total(*clock)
                timed = state["seconds"] / limit if settings.steps is None else 0
                done = 1.0 if state["seconds"] + reserve > limit else max(state["step"] / steps, timed)
                if state["step"] % interval == 0 or done >= 1:
                    losses.append([state["step"], state["seconds"], loss, self._validate()])
                    best = int(np.argmin([row[-1] for row in losses]))
                    if best == len(losses) - 1:
                        state["best"] = copy.deepcopy(self.average.state_dict())
                    done = 1.0 if len(losses) > best + _PATIENCE else done
                report(int(100 * done), f"loss {loss:.3f}" + (f", validation {losses[-1][-1]:.3f}" if losses else ""))
                if self.team.rank == 0 and snapshot.is_due():
                    snapshot.store(state | {"done": done, "parts": [part.state_dict() for part in parts]})  # type: ignore[attr-defined]
        self.average.load_state_dict(state["best"])
        with torch.no_grad():
            self.average.calibrate(map(self._read, self._split(self.validation)))
        columns = dict(zip(("step", "seconds", "loss", "validation_loss"), zip(*losses, strict=True), strict=True))
        return {"training_runs": len(self.training), "validation_runs": len(self.validation), **columns}

    def _batches(self, first: int) -> Iterator[Examples]:
        """This process's runs in each step. The next are read while those train."""

        def read(step: int) -> Examples:
            epoch, position = divmod(step, self._epoch)
            order = np.random.default_rng([self.settings.seed, epoch]).permutation(self.training)
            indices = order.take(np.arange(self._batch) + position * self._batch, mode="wrap")
            return self._read(indices[self.team.rank :: self.team.size])

        with ThreadPoolExecutor(1) as reader:
            coming = reader.submit(read, first)
            for step in itertools.count(first + 1):
                examples, coming = coming.result(), reader.submit(read, step)
                yield examples

    def _step(self, network: nn.Module, examples: Examples, step: int, rate: float) -> float:
        torch.default_generator.manual_seed(hash((self.settings.seed, step, self.team.rank)))
        values = []
        for loss in self._losses(network, examples):
            self.model.zero_grad()
            loss.backward()
            if not nn.utils.clip_grad_norm_(self.model.parameters(), 1.0).isfinite():
                raise RuntimeError(f"the training diverged in step {step + 1}")
            for optimiser, full in zip(self._optimisers, self._rates, strict=True):
                optimiser.param_groups[0]["lr"] = rate * full
                optimiser.step()
            values.append(loss.item())
            # A step's updates all weigh the same, or the average would know only the end of a run.
            share = 1 / (len(values) + step / 30)
            with torch.no_grad():
                torch._foreach_lerp_(list(self.average.parameters()), list(self.model.parameters()), share)
        return float(np.mean(values))

    @torch.no_grad()
    def _validate(self) -> float:
        total = 0.0
        for indices in self._split(self.validation)[self.team.rank :: self.team.size]:
            total += len(indices) * np.mean([loss.item() for loss in self._losses(self.average, self._read(indices))])
        return self.team.total(total)[0] / len(self.validation)

    def _losses(self, network: nn.Module, examples: Examples) -> Iterator[Tensor]:
        state = None
        while True:
            ours, true, state = network(examples, state)
            yield torch.stack([weight * LOSSES[name](ours, true) for name, weight in self.losses.items()]).sum()
            if state is None:
                return

    def _split(self, indices: np.ndarray) -> list[np.ndarray]:
        return np.array_split(indices, math.ceil(len(indices) / self._batch))
