"""Gradients through solves against finite differences."""

import basix.ufl
import pytest
import torch
import ufl
from catalogue import ELASTIC, HISTORY
from dolfinx import fem
from twins import boundary, bridged, displacement, hold, mesh_on_one_rank, unit_mesh
from ufl import dot, grad, inner

import fem_ml
from fem_ml import laws

pytestmark = pytest.mark.parallel


def assert_gradient(law, problem, experiment):
    """Compare along one seeded direction in the space of all the law's parameters."""
    start, parameters = problem.checkpoint(), list(law.parameters())
    generator = torch.Generator().manual_seed(0)
    direction = [(0.1 + p.detach().abs()) * torch.randn(p.shape, generator=generator) for p in parameters]

    def loss_after(shift):
        with torch.no_grad():
            for parameter, change in zip(parameters, direction, strict=True):
                parameter += shift * change
        problem.restore(start)
        return experiment()

    loss_after(0).backward()
    slope = sum((p.grad * change).sum() for p, change in zip(parameters, direction, strict=True))
    difference = (loss_after(1e-6) - loss_after(-2e-6)) / 2e-6
    assert abs(slope) > 1e-6 and slope.item() == pytest.approx(difference.item(), rel=2e-6)


@pytest.mark.parametrize("thin", [False, True])
@pytest.mark.parametrize("name", ["neo-hookean", "network", "ogden", "plastic", "viscoelastic", "gru"])
def test_displacement_reaction_and_stress_over_a_load_cycle(name, thin):
    law = (ELASTIC | HISTORY)[name]().double()
    mesh = unit_mesh("quadrilateral")
    u, v = displacement(mesh)
    V, pull = u.function_space, fem.Constant(mesh, 0.0)
    P = fem_ml.stress(law.plane_stress() if thin else law, u)
    bcs = [hold(V, 0, 0.0), hold(V, 0, 1.0, pull, 0)]
    follower = 0.1 * dot(ufl.cofac(ufl.Identity(2) + grad(u)) * ufl.FacetNormal(mesh), v) * boundary(mesh, 1, 1.0)
    problem = bridged(inner(P, grad(v)) * ufl.dx + follower, u, bcs)

    def experiment():
        loss = 0
        for pull.value in (0.08, 0.02):
            step = problem.solve_differentiable(dt=0.2)
            loss += step.total(step.u.square().sum()) + step.reaction(bcs[1])[0] ** 2
            loss += step.integral((P[0, 1] ** 2 + u[1]) * ufl.dx)
        return loss

    assert_gradient(law, problem, experiment)


def test_mixed_form_with_a_field():
    mesh = unit_mesh("triangle")
    elements = [basix.ufl.element("Lagrange", "triangle", 2, shape=(2,)), basix.ufl.element("Lagrange", "triangle", 1)]
    W = fem.functionspace(mesh, basix.ufl.mixed_element(elements))
    w, law = fem.Function(W), laws.Ogden([1.0, 0.1], [2.0, 5.0])
    (u, p), (v, q) = ufl.split(w), ufl.TestFunctions(W)
    F = ufl.Identity(2) + grad(u)
    P = fem_ml.stress(law, u, alpha=ufl.as_vector([2, 5 + ufl.SpatialCoordinate(mesh)[0]]))
    residual = (inner(P - p * ufl.cofac(F), grad(v)) + 0.1 * v[1] + (1 - ufl.det(F)) * q) * ufl.dx(degree=4)
    problem = bridged(residual, w, [hold(W.sub(0), 0, 0.0, 0.0, component) for component in range(2)])
    assert_gradient(law, problem, lambda: problem.solve_differentiable().integral((u[1] + p**2) * ufl.dx))


def test_time_loop_with_inertia():
    law, mesh = laws.NeoHookean(1.0, 4.0), mesh_on_one_rank()
    u, v = displacement(mesh, 2)
    last, before = fem.Function(u.function_space, name="last"), fem.Function(u.function_space)
    work = inner(fem_ml.stress(law, u), grad(v)) + 0.1 * v[1] + 4 * dot(u - 2 * last + before, v)
    problem = bridged(work * ufl.dx, u, [hold(u.function_space, 0, 0.0)])

    def experiment():
        path = [torch.zeros(problem.x.getLocalSize(), dtype=torch.float64)] * 2
        for _ in range(3):
            step = problem.solve_differentiable(inputs={before: path[-2], last: path[-1]})
            path.append(step.u)
        return step.integral(u[1] * ufl.dx)

    assert_gradient(law, problem, experiment)
    last.x.array[:] = u.x.array
    with pytest.raises(ValueError, match="'last' has changed"):
        problem.solve_differentiable()
