"""How nodal forces depend on a law's parameters."""

import torch
from torch import Tensor

from fem_ml.laws import InvariantLaw, Law, Sheet, tensors
from fem_ml.laws.plane_stress import PlaneStress
from fem_ml.learn.equilibrium import Equilibrium

# Each point carries a derivative by every parameter, so fewer fit the cache than for a stress.
_POINTS = 2048
# Up to this many parameters, a pass for each is faster than vmap over the points.
_FEW = 8


def force_sensitivity(law: Law, names: list[str], body: Equilibrium, displacement: Tensor) -> Tensor:
    """d internal forces / d the named parameters, flattened: (s, n, d) -> (s, n, d, p)."""
    grad_u = body.gradient(displacement)
    total = grad_u.new_zeros(*displacement.shape, sum(law.get_parameter(name).numel() for name in names))
    size = max(1, _POINTS // (len(grad_u) * grad_u.shape[2]))
    for start in range(0, grad_u.shape[1], size):
        cells = slice(start, start + size)
        slopes = stress_sensitivity(law, names, grad_u[:, cells].flatten(0, 2))
        body.add_forces(total, slopes.unflatten(0, grad_u[:, cells].shape[:3]), cells)
    return total


def stress_sensitivity(law: Law, names: list[str], grad_u: Tensor) -> Tensor:
    """(n, d, d) -> (n, d, d, p)."""
    inner = law.law if isinstance(law, Sheet) else law
    if isinstance(law, PlaneStress):
        # The thickness strain follows, so as to keep the faces free of traction.
        full = law.completed(grad_u)
        slopes, A = stress_sensitivity(inner, [name.removeprefix("law.") for name in names], full), inner.tangent(full)
        relief = tensors.inverse(A[:, :, 2, :, 2]) @ slopes[:, :, 2]
        return slopes[:, :2, :2] - torch.einsum("nija,nap->nijp", A[:, :2, :2, :, 2], relief)
    closed_form = isinstance(inner, InvariantLaw) and (inner is law or law.kinematics == "finite")
    parameters = {name: law.get_parameter(name).detach() for name in names}
    many = sum(value.numel() for value in parameters.values()) > _FEW
    return (_by_point if closed_form and many else _by_parameter)(law, parameters, grad_u)


def _by_point(law: Law, parameters: dict[str, Tensor], grad_u: Tensor) -> Tensor:
    """One reverse pass for each stress component, however many parameters there are."""
    jacobian = torch.func.jacrev(lambda values, point: law.respond(point, overrides=values).stress)
    parts = torch.func.vmap(jacobian, in_dims=(None, 0))(parameters, grad_u)
    return torch.cat([part.reshape(*grad_u.shape, -1) for part in parts.values()], -1)


def _by_parameter(law: Law, parameters: dict[str, Tensor], grad_u: Tensor) -> Tensor:
    """One pass for each parameter: faster for a few, and able to enter laws that use autograd inside."""
    with torch.enable_grad():
        tracked = {name: value.clone().requires_grad_() for name, value in parameters.items()}
        probe = torch.zeros_like(grad_u, requires_grad=True)
        work = (probe * law.respond(grad_u, overrides=tracked).stress).sum()
        slopes = torch.autograd.grad(work, list(tracked.values()), create_graph=True, materialize_grads=True)
        entries = torch.cat([slope.flatten() for slope in slopes]) + 0 * probe.sum()
        return torch.stack([torch.autograd.grad(entry, probe, retain_graph=True)[0] for entry in entries], -1)
