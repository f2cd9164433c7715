"""The paper's parametric forms of H, on (xx, yy, xy) components."""

import torch
from torch import Tensor, nn

from fem_ml import laws


class Parametric(nn.Module):
    """Trains a classical law's parameters in units of their start, as Adam's steps have a fixed size."""

    def __init__(self, law: laws.Law) -> None:
        super().__init__()
        # In a tuple, so that its own parameters are not trained.
        self._law = (law,)
        start = {name.removeprefix("law."): value.detach().float().cpu() for name, value in law.named_parameters()}
        self.units = {name: value.abs().max() if name == "C" else value.abs() for name, value in start.items()}
        self.scaled = nn.ParameterDict({name: value / self.units[name] for name, value in start.items()})

    def forward(self, strain: Tensor) -> Tensor:
        p = {name: value * self.units[name].to(value) for name, value in self.scaled.items()}
        xx, yy, xy = strain.unbind(-1)
        if "C" in p:
            C = _symmetric(p["C"])[[0, 1, 0], [0, 1, 1]][:, [0, 1, 0], [0, 1, 1]]
            return (strain * strain.new_tensor([1, 1, 2])) @ C
        if "E" in p:
            nu = p["nu"]
            return p["E"] / (1 - nu**2) * torch.stack([xx + nu * yy, yy + nu * xx, (1 - nu) * xy], -1)
        # Ogden's law without shear. The bound keeps an untrained Y's strains from overflowing it.
        logs = (2 * torch.stack([xx, yy]).clamp(-0.1, 0.2)).log1p() / 2
        terms = zip(p["mu"], p["alpha"], strict=True)
        normal = sum(mu * ((alpha * logs).exp() - (-alpha * logs.sum(0)).exp()) for mu, alpha in terms) / logs.exp()
        return torch.stack([*normal, torch.zeros_like(xy)], -1)

    @torch.no_grad()
    def law(self) -> laws.Law:
        for name, parameter in self._law[0].named_parameters():
            name = name.removeprefix("law.")
            value = self.scaled[name].cpu() * self.units[name]
            parameter.copy_(_symmetric(value) if name == "C" else value)
        return self._law[0]


def _symmetric(C: Tensor) -> Tensor:
    for axes in ((1, 0, 2, 3), (0, 1, 3, 2), (2, 3, 0, 1)):
        C = (C + C.permute(axes)) / 2
    return C
