"""Every kind of script that the bridge serves, against its twin in native UFL."""

import basix.ufl
import numpy as np
import pytest
import torch
import ufl
from catalogue import neo_hookean_energy
from dolfinx import fem
from dolfinx import mesh as meshes
from mpi4py import MPI
from twins import (
    NATIVE_OPTIONS,
    assert_same,
    assert_twins,
    bent,
    boundary,
    bridged,
    displacement,
    hold,
    hooke,
    integral,
    mesh_on_one_rank,
    native,
    neo_hookean,
    unit_mesh,
)
from ufl import dot, grad, inner

import fem_ml
from fem_ml import laws

pytestmark = pytest.mark.parallel
RUBBER = laws.NeoHookean(mu=1.0, lam=4.0)
STEEL = laws.Linear(E=2.6, nu=0.3)


def cantilever(mesh, degree=1, dx=None):
    """A body held at x = 0 with a prescribed shift, under its own weight."""
    u, v = displacement(mesh, degree)
    dx = dx or ufl.dx(degree=2 * degree)
    return u, v, lambda P: (inner(P, grad(v)) + 0.05 * v[1]) * dx, [hold(u.function_space, 0, 0.0, 0.02)]


@pytest.mark.parametrize("degree", [1, 2, 3])
@pytest.mark.parametrize("cell", ["triangle", "quadrilateral", "tetrahedron", "hexahedron"])
def test_cells_and_degrees(cell, degree):
    u, _, residual, bcs = cantilever(unit_mesh(cell, 2), degree)
    assert_twins(residual, neo_hookean(grad(u)), fem_ml.stress(RUBBER, u), u, bcs)


@pytest.mark.parametrize(
    ("cell", "geometry"), [("triangle", 2), ("quadrilateral", 3), ("tetrahedron", 2), ("hexahedron", 1)]
)
def test_curved_cells(cell, geometry):
    u, _, residual, bcs = cantilever(bent(unit_mesh(cell), geometry), geometry)
    assert_twins(residual, neo_hookean(grad(u)), fem_ml.stress(RUBBER, u), u, bcs)


@pytest.mark.parametrize(
    "metadata",
    [
        {"quadrature_degree": 7},
        {"quadrature_degree": 3, "quadrature_rule": "GLL"},
        {"quadrature_degree": 1, "quadrature_rule": "vertex"},
        {
            "quadrature_rule": "custom",
            "quadrature_points": np.array([[0.2, 0.3], [0.7, 0.1], [0.5, 0.9]]),
            "quadrature_weights": np.array([0.3, 0.3, 0.4]),
        },
    ],
    ids=["degree", "GLL", "vertex", "custom"],
)
def test_users_quadrature(metadata):
    u, _, residual, bcs = cantilever(unit_mesh("quadrilateral"), dx=ufl.dx(metadata=metadata))
    assert_twins(residual, neo_hookean(grad(u)), fem_ml.stress(RUBBER, u), u, bcs)


@pytest.mark.parametrize(("cell", "degree"), [("quadrilateral", 1), ("triangle", 3), ("tetrahedron", 2)])
def test_plain_dx_is_exact_for_a_linear_law(cell, degree):
    u, _, residual, bcs = cantilever(unit_mesh(cell), degree, ufl.dx)
    assert_twins(residual, hooke(grad(u)), fem_ml.stress(STEEL, u), u, bcs)


@pytest.mark.parametrize(
    "law", [laws.Hyperelastic(neo_hookean_energy, mu=1.0, lam=4.0), laws.NeoHookean(1.0, 4.0).float()]
)
def test_users_energy_and_float32(law):
    u, _, residual, bcs = cantilever(unit_mesh("hexahedron"))
    assert_twins(residual, neo_hookean(grad(u)), fem_ml.stress(law, u), u, bcs)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")
def test_law_on_cuda():
    u, _, residual, bcs = cantilever(unit_mesh("hexahedron"))
    assert_twins(residual, neo_hookean(grad(u)), fem_ml.stress(laws.NeoHookean(1.0, 4.0).cuda(), u), u, bcs)


def test_plane_stress():
    u, _, residual, bcs = cantilever(unit_mesh("triangle"))
    thin = hooke(grad(u), lam=2 * 1.5 / 3.5)
    assert_twins(residual, thin, fem_ml.stress(STEEL.plane_stress(), u), u, bcs)


def test_axisymmetry():
    mesh = unit_mesh("triangle")
    u, v = displacement(mesh, 2)
    r = ufl.SpatialCoordinate(mesh)[0] + 0.5

    def gradient(w):
        return ufl.as_matrix([[w[0].dx(0), w[0].dx(1), 0], [w[1].dx(0), w[1].dx(1), 0], [0, 0, w[0] / r]])

    bcs = [hold(u.function_space, 1, 0.0), hold(u.function_space, 0, 1.0, 0.1, component=0)]
    residual = lambda P: inner(P, gradient(v)) * r * ufl.dx(degree=4)  # noqa: E731
    assert_twins(residual, neo_hookean(gradient(u)), fem_ml.stress(RUBBER, gradient(u)), u, bcs)


@pytest.mark.parametrize(
    ("work", "fast"),
    [
        (lambda P, v, t: inner(grad(v), P), True),
        (lambda P, v, t: t * inner(P, ufl.sym(grad(v))) / 3, True),
        (lambda P, v, t: inner(P, 0.5 * (grad(v) + grad(v).T)), True),
        (lambda P, v, t: inner(P - 0.01 * t * ufl.Identity(2), grad(v)), True),
        (lambda P, v, t: inner(t * P, grad(v)), False),
        (lambda P, v, t: inner(ufl.dev(P), grad(v)) + ufl.tr(P) * (1 + ufl.tr(P) ** 2) * ufl.div(v), False),
    ],
)
def test_spellings_of_virtual_work(work, fast):
    mesh = unit_mesh("quadrilateral")
    u, v, _, bcs = cantilever(mesh)
    thickness = 1 + ufl.SpatialCoordinate(mesh)[0]
    residual = lambda P: (work(P, v, thickness) + 0.05 * v[1]) * ufl.dx(degree=3)  # noqa: E731
    problem = assert_twins(residual, hooke(grad(u)), fem_ml.stress(STEEL, u), u, bcs)
    assert bool(problem._system.virtual_work) == fast


def test_materials_by_tag_beside_plain_ufl():
    mesh = unit_mesh("triangle", 6)
    cells = np.arange(mesh.topology.index_map(2).size_local + mesh.topology.index_map(2).num_ghosts, dtype=np.int32)
    tags = meshes.meshtags(mesh, 2, cells, (3 * meshes.compute_midpoints(mesh, 2, cells)[:, 0]).astype(np.int32))
    dx = ufl.Measure("dx", mesh, subdomain_data=tags, metadata={"quadrature_degree": 2})
    u, v, _, bcs = cantilever(mesh, 2)

    def residual(stresses):
        parts = (*stresses, neo_hookean(grad(u), 3.0))
        return sum(inner(P, grad(v)) * dx(tag) for tag, P in enumerate(parts)) + 0.05 * v[1] * dx

    ours = fem_ml.stress(RUBBER, u), fem_ml.stress(STEEL, u)
    assert_twins(residual, (neo_hookean(grad(u)), hooke(grad(u))), ours, u, bcs)
    with pytest.raises(ValueError, match=r"dx\(7\) holds no cell"):
        bridged(inner(ours[0], grad(v)) * dx(7), u, bcs)


def test_parameters_and_fibres_that_vary_in_space():
    mesh = unit_mesh("tetrahedron")
    u, _, residual, bcs = cantilever(mesh)
    mu, fibre = fem.Function(fem.functionspace(mesh, ("Lagrange", 1))), displacement(mesh)[0]
    mu.interpolate(lambda x: 1 + x[0])
    fibre.interpolate(lambda x: np.stack([np.cos(x[1]), np.sin(x[1]), 0 * x[1]]))

    def energy(F, mu, fibre):
        return neo_hookean_energy(F, mu, 4.0) + ((F @ fibre[..., None]).square().sum((-2, -1)) - 1) ** 2

    stretched = (ufl.Identity(3) + grad(u)) * fibre
    expected = neo_hookean(grad(u), mu) + 4 * (dot(stretched, stretched) - 1) * ufl.outer(stretched, fibre)
    law = laws.Hyperelastic(energy, mu=1.0, fibre=[1.0, 0, 0])
    assert_twins(residual, expected, fem_ml.stress(law, u, mu=mu, fibre=fibre), u, bcs)


def test_fields_reach_through_plane_stress_and_are_read_at_each_solve():
    mesh = unit_mesh("triangle")
    u, _, residual, bcs = cantilever(mesh)
    scale = fem.Constant(mesh, 1.0)
    modulus = scale * (1 + ufl.SpatialCoordinate(mesh)[1])
    expected = modulus * hooke(grad(u), lam=3 / 3.5)
    problem = assert_twins(residual, expected, fem_ml.stress(STEEL.plane_stress(), u, E=2.6 * modulus), u, bcs)
    deflection, scale.value = u.x.array - 0.02, 2.0
    assert_same(problem.solve(), 0.02 + deflection / 2)


def test_follower_pressure_and_springs():
    mesh = unit_mesh("hexahedron")
    u, v, own_weight, bcs = cantilever(mesh)
    normal = ufl.cofac(ufl.Identity(3) + grad(u)) * ufl.FacetNormal(mesh)
    surface = dot(0.1 * normal + 0.3 * u, v) * boundary(mesh, 1, 1.0)
    assert_twins(lambda P: own_weight(P) + surface, neo_hookean(grad(u)), fem_ml.stress(RUBBER, u), u, bcs)


@pytest.mark.parametrize("lag", [0.0, 0.4])
def test_inertia_in_a_time_loop(lag):
    u, v, own_weight, bcs = cantilever(unit_mesh("quadrilateral"))
    last, before = fem.Function(u.function_space), fem.Function(u.function_space)
    inertia = dot(u - 2 * last + before, v) / 0.3**2 * ufl.dx
    at = (1 - lag) * u + lag * last if lag else u

    def march(problem):
        u.x.array[:] = last.x.array[:] = before.x.array[:] = 0
        for _ in range(5):
            problem.solve()
            before.x.array[:], last.x.array[:] = last.x.array, u.x.array
        return u

    expected = march(native(own_weight(neo_hookean(grad(at))) + inertia, u, bcs)).x.array.copy()
    assert_same(march(bridged(own_weight(fem_ml.stress(RUBBER, at)) + inertia, u, bcs)), expected)


@pytest.mark.parametrize("layout", ["mixed element", "blocks"])
def test_incompressible_law_with_a_pressure(layout):
    mesh = unit_mesh("triangle")
    elements = [basix.ufl.element("Lagrange", "triangle", 2, shape=(2,)), basix.ufl.element("Lagrange", "triangle", 1)]
    V, Q = (fem.functionspace(mesh, element) for element in elements)
    if layout == "blocks":
        unknown = u, p = [fem.Function(V), fem.Function(Q)]
        v, q, bcs = ufl.TestFunction(V), ufl.TestFunction(Q), [hold(V, 0, 0.0, 0.02)]
    else:
        W = fem.functionspace(mesh, basix.ufl.mixed_element(elements))
        unknown = fem.Function(W)
        (u, p), (v, q) = ufl.split(unknown), ufl.TestFunctions(W)
        bcs = [hold(W.sub(0), 0, 0.0, 0.02, component) for component in range(2)]
    F, dx = ufl.variable(ufl.Identity(2) + grad(u)), ufl.dx(degree=4)

    def residual(P):
        rows = [(inner(P - p * ufl.cofac(F), grad(v)) + 0.1 * v[1]) * dx, (1 - ufl.det(F)) * q * dx]
        return rows if layout == "blocks" else sum(rows)

    expected = ufl.diff((inner(F, F) + 1) * ufl.det(F) ** (-2 / 3) / 2, F)
    problem = assert_twins(residual, expected, fem_ml.stress(laws.Ogden([1.0], [2.0]), u), unknown, bcs)
    assert problem.reaction(bcs[-1]) == pytest.approx([0, 0.1], abs=1e-10)


def test_ranks_with_no_cells():
    u, _, residual, bcs = cantilever(mesh_on_one_rank())
    problem = assert_twins(residual, neo_hookean(grad(u)), fem_ml.stress(RUBBER, u), u, bcs)
    assert problem.reaction(bcs[0]) == pytest.approx([0, 0.05], abs=1e-12)
    assert integral(problem.field("energy") * ufl.dx) > 0


def test_sub_communicators():
    world = MPI.COMM_WORLD
    comm = world.Split(world.rank % 2)
    # The groups solve different problems, a different number of times.
    for n in range(2, 3 + world.rank % 2):
        u, _, residual, bcs = cantilever(unit_mesh("triangle", n, comm))
        assert_twins(residual, neo_hookean(grad(u)), fem_ml.stress(RUBBER, u), u, bcs)


@pytest.mark.parametrize("warped", [False, True])
def test_the_rest_of_the_script_still_works(warped):
    """Reactions from the residual and post-processing of the stress, as users write them."""
    mesh = bent(unit_mesh("hexahedron"), 1) if warped else unit_mesh("hexahedron")
    dx = ufl.dx(degree=4)
    u, _, residual, bcs = cantilever(mesh, dx=dx)
    P, expected = fem_ml.stress(RUBBER, u), neo_hookean(grad(u))
    problem = assert_twins(
        residual, expected, P, u, bcs, J=ufl.derivative(residual(P), u), petsc_options=NATIVE_OPTIONS
    )

    probe = fem.Function(u.function_space)
    probe.interpolate(lambda x: np.stack([x[0] * x[1], np.isclose(x[0], 0), x[2] ** 2]))
    assert integral(ufl.action(residual(P), probe)) == pytest.approx(integral(ufl.action(residual(expected), probe)))
    assert problem.reaction(bcs[0]) == pytest.approx([0, 0.05 * integral(1 * dx(mesh)), 0], abs=1e-12)
    for stress in (P, problem.field("stress")):
        assert integral(stress[1, 0] * dx) == pytest.approx(integral(expected[1, 0] * dx), rel=1e-9)
    F = ufl.Identity(3) + grad(u)
    energy = (inner(F, F) - 3) / 2 - ufl.ln(ufl.det(F)) + 2 * ufl.ln(ufl.det(F)) ** 2
    assert integral(problem.field("energy") * dx) == pytest.approx(integral(energy * dx), rel=1e-9)


def test_a_stress_made_outside_the_residual_is_current():
    u, _, residual, bcs = cantilever(unit_mesh("triangle"))
    before = fem_ml.stress(RUBBER, u, mu=2.0)
    bridged(residual(fem_ml.stress(RUBBER, u)), u, bcs).solve()
    for stress, mu in ((before, 2.0), (fem_ml.stress(RUBBER, u), 1.0)):
        assert integral(stress[1, 0] * ufl.dx) == pytest.approx(integral(neo_hookean(grad(u), mu)[1, 0] * ufl.dx))


def test_fields_and_weights_made_of_literals_and_constants():
    mesh = unit_mesh("triangle")
    u, v, _, bcs = cantilever(mesh)
    half = fem.Constant(mesh, 0.5)
    P = fem_ml.stress(laws.Ogden([9.0], [2.0], 9.0), u, mu=ufl.as_vector([1.0]), kappa=4 * half)
    F = ufl.variable(ufl.Identity(2) + grad(u))
    expected = ufl.diff((inner(F, F) + 1) * ufl.det(F) ** (-2 / 3) / 2 + (ufl.det(F) - 1) ** 2, F)
    assert_twins(lambda P: (3 * half * inner(P, grad(v)) + 0.05 * v[1]) * ufl.dx(degree=1), expected, P, u, bcs)
