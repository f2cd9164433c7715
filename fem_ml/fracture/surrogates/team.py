"""The processes that train together: one, or those that torchrun started."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import psutil
import torch
from torch import distributed, nn


@dataclass(frozen=True)
class Team:
    rank: int
    size: int
    device: torch.device

    def synchronised(self, model: nn.Module) -> nn.Module:
        """The model, with gradients averaged over the team."""
        if self.size == 1:
            return model
        return nn.parallel.DistributedDataParallel(model, broadcast_buffers=False, find_unused_parameters=True)

    def free_memory(self) -> float:
        """This process's share, in bytes."""
        if self.device.type == "cuda":
            return torch.cuda.mem_get_info(self.device)[0]
        return psutil.virtual_memory().available / int(os.environ.get("LOCAL_WORLD_SIZE", 1))

    def total(self, *values: float) -> list[float]:
        summed = torch.tensor(values, dtype=torch.float64, device=self.device)
        if self.size > 1:
            distributed.all_reduce(summed)
        return summed.tolist()


@contextmanager
def team() -> Iterator[Team]:
    cuda = torch.cuda.is_available()
    device = torch.device("cuda", int(os.environ.get("LOCAL_RANK", 0))) if cuda else torch.device("cpu")
    if cuda:
        torch.cuda.set_device(device)
    ours = distributed.is_torchelastic_launched() and not distributed.is_initialized()
    if ours:
        distributed.init_process_group("nccl" if cuda else "gloo")
    try:
        several = distributed.is_initialized()
        yield Team(distributed.get_rank() if several else 0, distributed.get_world_size() if several else 1, device)
    finally:
        if ours:
            distributed.destroy_process_group()
