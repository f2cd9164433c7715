"""Whether a law is stable over the strains that it claims."""

import torch
from torch import Tensor

from fem_ml.laws import Law, tensors

_PROBES, _WAVES = 3000, 24


def unstable_share(law: Law, gradients: Tensor) -> float:
    """The share of probe strains within the law's coverage at which it is not strongly elliptic.

    The probes lie between, and a little beyond, the data's `gradients` (m, d, d). Strong ellipticity
    means that the acoustic tensor is positive definite, so that waves of every direction travel.
    """
    generator, d = torch.Generator().manual_seed(0), gradients.shape[-1]
    strains = tensors.strain(gradients.cpu(), law.kinematics)
    weights = strains.flatten(1).square().sum(1) + 1e-300
    pairs = strains[torch.multinomial(weights[: 2**24], 2 * _PROBES, True, generator=generator)].view(2, -1, d, d)
    shares, sizes = torch.rand(2, _PROBES, 1, 1, generator=generator, dtype=torch.float64)
    probes = 1.15 * sizes.sqrt() * torch.lerp(pairs[0], pairs[1], shares)
    if law.kinematics == "finite":
        squares, axes = torch.linalg.eigh(2 * probes + torch.eye(d))
        probes = (axes * squares.clamp(min=0).sqrt()[:, None] @ axes.mT - torch.eye(d))[squares[:, 0] > 0.05]
    probes = probes[law.reach(probes) <= 1]
    waves = torch.nn.functional.normalize(torch.randn(_WAVES, d, generator=generator, dtype=torch.float64))
    acoustic = torch.einsum("nijkl,wj,wl->nwik", law.tangent(probes), waves, waves).nan_to_num(0, 0, 0)
    return (torch.linalg.cholesky_ex(acoustic).info > 0).any(1).double().mean().item()
