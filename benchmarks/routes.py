"""One hyperelastic block, set up three ways: native UFL, dolfinx-external-operator and fem_ml."""

import basix.ufl
import dolfinx.fem.petsc as fem_petsc
import numpy as np
import ufl
from dolfinx import fem, mesh
from mpi4py import MPI

MU, LAM = 1.0, 10.0
LU = {"snes_linesearch_type": "none", "ksp_type": "preonly", "pc_type": "lu", "pc_factor_mat_solver_type": "mumps"}
ELEMENTS = {
    "Q1-hex": ("hexahedron", 1),
    "P2-tet": ("tetrahedron", 2),
    "Q1-quad": ("quadrilateral", 1),
    "P2-tri": ("triangle", 2),
}


class Block:
    """A body of `length` x 1 (x 1), held at x = 0, that sags by about a fifth of its length."""

    def __init__(self, element, unknowns, length=1):
        cell, degree = ELEMENTS[element]
        d = self.d = 3 if cell.endswith("hedron") else 2
        n = 1
        while d * (length * n * degree + 1) * (n * degree + 1) ** (d - 1) < unknowns:
            n += 1
        create = mesh.create_box if d == 3 else mesh.create_rectangle
        corners = [[0] * d, [length] + [1] * (d - 1)]
        self.mesh = create(MPI.COMM_WORLD, corners, [length * n] + [n] * (d - 1), mesh.CellType[cell])
        V = fem.functionspace(self.mesh, ("Lagrange", degree, (d,)))
        self.u, self.v, self.dx = fem.Function(V), ufl.TestFunction(V), ufl.dx(degree=2)
        self.bcs = [fem.dirichletbc(np.zeros(d), fem.locate_dofs_geometrical(V, lambda x: x[0] < 1e-9), V)]
        self.weight = fem.Constant(self.mesh, 0.4 / (length**3 + length))
        self.unknowns = V.dofmap.index_map.size_global * d

    def residual(self, P):
        return ufl.inner(P, ufl.grad(self.v)) * self.dx + self.weight * self.v[1] * self.dx

    def deform(self):
        self.u.interpolate(lambda x: 0.05 * x[0] * np.sin(2 * x[: self.d][::-1] + 1))


def users_energy(F):
    """The neo-Hookean law as a user would write it.

    The determinant is spelled out for the peer's sake: under vmap(jacfwd(grad)), torch.linalg.det is
    three times as slow and gives wrong tangents.
    """
    J = sum(
        F[..., 0, j] * (F[..., 1, j - 2] * F[..., 2, j - 1] - F[..., 1, j - 1] * F[..., 2, j - 2]) for j in range(3)
    )
    return MU / 2 * ((F * F).sum((-2, -1)) - 3) - MU * J.log() + LAM / 2 * J.log() ** 2


def make_law(name):
    from fem_ml import laws

    makers = {
        "neo-hookean": lambda: laws.NeoHookean(MU, LAM),
        "function": lambda: laws.Hyperelastic(users_energy),
        "network": lambda: laws.EnergyNetwork(hidden=(32, 32)),
    }
    return makers[name]()


def native(block, jit_options=None):
    F = ufl.variable(ufl.Identity(block.d) + ufl.grad(block.u))
    log_J = ufl.ln(ufl.det(F))
    energy = MU / 2 * (ufl.inner(F, F) - block.d) - MU * log_J + LAM / 2 * log_J**2
    residual = block.residual(ufl.diff(energy, F))
    return fem_petsc.NonlinearProblem(
        residual, block.u, bcs=block.bcs, petsc_options_prefix="native_", petsc_options=LU, jit_options=jit_options
    )


def bridge(block, law):
    import fem_ml

    return fem_ml.NonlinearProblem(block.residual(fem_ml.stress(make_law(law), block.u)), block.u, bcs=block.bcs)


def assembler(block, problem):
    """One residual and one Jacobian, as SNES asks for them."""
    fem_petsc.assign(block.u, problem.x)

    def assemble():
        problem.solver.computeFunction(problem.x, problem.b)
        problem.solver.computeJacobian(problem.x, problem.A)
        return problem.A

    # The first assembly also lays out the matrix, which is not what is to be timed.
    assemble()
    return assemble


def external_operator_assembler(block, law):
    """Stress and tangent come from one pass of vmap(jacfwd(grad)), in the chunks that suit it best."""
    import dolfinx_external_operator as peer
    import torch

    d = block.d
    network = make_law("network").requires_grad_(False)

    def energy(grad_u):
        if law == "network":
            return network.energy(grad_u)
        return users_energy(torch.nn.functional.pad(grad_u, (0, 3 - d, 0, 3 - d)) + torch.eye(3, dtype=grad_u.dtype))

    stress = torch.func.grad(energy)
    both = torch.func.vmap(torch.func.jacfwd(lambda x: (stress(x),) * 2, has_aux=True))

    def tangent_and_stress(grad_u):
        # Copies: forward mode on a view would allocate a tangent for the whole array, in every chunk.
        chunks = [both(chunk.clone()) for chunk in torch.from_numpy(grad_u).reshape(-1, d, d).split(4096)]
        return tuple(torch.cat(parts).reshape(-1).numpy() for parts in zip(*chunks, strict=True))

    space = fem.functionspace(block.mesh, basix.ufl.quadrature_element(block.mesh.basix_cell(), (d, d), degree=2))
    P = peer.FEMExternalOperator(
        ufl.grad(block.u), function_space=space, external_function=lambda _: tangent_and_stress
    )
    residual = block.residual(P)
    jacobian = ufl.algorithms.expand_derivatives(ufl.derivative(residual, block.u))
    (residual, operators), (jacobian, derivatives) = map(peer.replace_external_operators, (residual, jacobian))
    problem = fem_petsc.NonlinearProblem(residual, block.u, bcs=block.bcs, J=jacobian, petsc_options_prefix="peer_")
    assemble_forms = assembler(block, problem)

    def assemble():
        ((_, values),) = peer.evaluate_external_operators(derivatives, peer.evaluate_operands(operators))
        P.ref_coefficient.x.array[:] = values
        return assemble_forms()

    return assemble


def named_assembler(block, name):
    """`name` is "native", a law's name, or that after "peer-"."""
    if name.startswith("peer-"):
        return external_operator_assembler(block, name.removeprefix("peer-"))
    return assembler(block, native(block) if name == "native" else bridge(block, name))
