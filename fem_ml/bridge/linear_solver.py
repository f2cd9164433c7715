"""The default linear solver: a cheap preconditioner, kept while it works and replaced when it does not."""

import math
from typing import Any

import numpy as np
import ufl
from dolfinx import fem
from mpi4py import MPI
from petsc4py import PETSc

from fem_ml.bridge.options import configure

# Below this many unknowns, factorising afresh costs less than iterating.
_SMALL = 4000
# Multigrid beats factorisation once the unknowns^(2/3) of a cube, or their like across a beam, pass this.
_WIDE_SECTION = 2500
_MULTIGRID_ITERATIONS = 150
_FRESH_FACTOR_ITERATIONS = 12


class LinearSolver:
    """A Python PC that solves to `tolerance`, by the first of these that converges.

    1. Algebraic multigrid, for bulky 3D meshes.
    2. A single-precision factorisation, of an earlier Newton step's matrix if that still serves.
    3. A double-precision factorisation, with pivoting.

    A method that fails with a fresh preconditioner, as multigrid does near incompressibility and past
    limit points, is not tried again.
    """

    def __init__(self, A: PETSc.Mat, multigrid: bool) -> None:
        self.tolerance = 1e-12
        self.methods = ["multigrid"] * multigrid + ["single"] * (A.getSize()[0] > _SMALL) + ["double"]
        self._ksp: PETSc.KSP | None = None
        self._symmetric = False
        self._patience = 0

    def apply(self, pc: PETSc.PC, b: PETSc.Vec, x: PETSc.Vec) -> None:
        if not self.solve(pc.getOperators()[0], b, x):
            x.set(math.inf)
            pc.setFailedReason(PETSc.PC.FailedReason.FACTOR_NUMERIC_ZEROPIVOT)

    def solve(self, A: PETSc.Mat, b: PETSc.Vec, x: PETSc.Vec) -> bool:
        """Solve A x = b, and say whether that worked."""
        x.set(0)
        if b.norm() == 0:
            return True
        if self._ksp is not None and self._patience and self._iterate(b, x, self._patience, stale=True):
            return True
        while True:
            self._prepare(A)
            limit = _MULTIGRID_ITERATIONS if self.methods[0] == "multigrid" else _FRESH_FACTOR_ITERATIONS
            if self._iterate(b, x, limit, stale=False):
                self._patience = self._worth_of_setup(A)
                return True
            # Rounding can keep the tolerance out of reach. Newton's own residual judges the result.
            exact = self.methods == ["double"]
            usable = exact and self._ksp is not None and self._ksp.getConvergedReason() == -3
            self.destroy()
            if exact:
                return usable
            self.methods.pop(0)
            x.set(0)

    def destroy(self, pc: PETSc.PC | None = None) -> None:
        if self._ksp is not None:
            self._ksp.destroy()
        self._ksp, self._patience = None, 0

    def _prepare(self, A: PETSc.Mat) -> None:
        symmetric = _is_symmetric(A)
        if self._ksp is not None and (self._symmetric == symmetric or not self._symmetric):
            return
        self.destroy()
        options: dict[str, Any] = {"ksp_type": "fgmres", "ksp_gmres_restart": 50}
        if self.methods[0] == "multigrid":
            options |= {"pc_type": "gamg", "pc_gamg_coarse_eq_limit": 1000, "pc_gamg_reuse_interpolation": True}
            options |= {"ksp_type": "cg", "ksp_norm_type": "unpreconditioned"} if symmetric else {}
        else:
            options |= {"pc_type": "cholesky" if symmetric else "lu", "pc_factor_mat_solver_type": "mumps"}
            options |= {"pc_precision": "single"} if self.methods[0] == "single" else {"mat_mumps_icntl_14": 100}
        self._ksp, self._symmetric = PETSc.KSP().create(A.comm), symmetric
        self._ksp.setOperators(A)
        self._ksp.setOptionsPrefix("fem_ml_inner_")
        self._ksp.setInitialGuessNonzero(True)
        with configure(self._ksp, options):
            self._ksp.setUp()

    def _iterate(self, b: PETSc.Vec, x: PETSc.Vec, limit: int, stale: bool) -> bool:
        assert self._ksp is not None
        target, history, reasons = self.tolerance * b.norm(), [], PETSc.KSP.ConvergedReason

        def test(ksp: PETSc.KSP, iteration: int, norm: float) -> int:
            history.append(norm)
            if norm <= target:
                return reasons.CONVERGED_RTOL
            if not math.isfinite(norm):
                return reasons.DIVERGED_NANORINF
            # Give up on an old preconditioner as soon as its rate shows that it will not get there.
            hopeless = (
                stale
                and iteration >= 4
                and history[0] * min(1, norm / history[2]) ** (limit / (iteration - 2)) > target
            )
            return reasons.DIVERGED_MAX_IT if hopeless or iteration >= limit else reasons.ITERATING

        self._ksp.getPC().setReusePreconditioner(stale)
        self._ksp.setConvergenceTest(test)
        self._ksp.solve(b, x)
        return self._ksp.getConvergedReason() > 0

    def _worth_of_setup(self, A: PETSc.Mat) -> int:
        """About how many iterations cost as much as a new preconditioner."""
        assert self._ksp is not None
        if self.methods[0] == "multigrid":
            return self._ksp.getIterationNumber() + 10
        if A.getSize()[0] <= _SMALL:
            return 0
        factor = self._ksp.getPC().getFactorMatrix()
        flops, entries = factor.getMumpsRinfog(3), factor.getMumpsInfog(29)
        # MUMPS reports large counts as negative millions.
        return int(6 + flops / (entries if entries > 0 else -1e6 * entries) / 60)


def attach_rigid_body_modes(A: PETSc.Mat, space: fem.FunctionSpace) -> None:
    """Multigrid, ours or the user's, needs them to coarsen elasticity."""
    d = space.dofmap.bs
    coordinates = space.tabulate_dof_coordinates()[: space.dofmap.index_map.size_local, :d]
    vector = PETSc.Vec().createWithArray(np.ascontiguousarray(coordinates).ravel(), bsize=d, comm=A.comm)
    modes = PETSc.NullSpace().createRigidBody(vector)
    A.setNearNullSpace(modes)
    modes.destroy()
    vector.destroy()


def is_bulky(space: fem.FunctionSpace) -> bool:
    """Whether a 3D mesh has so many unknowns across it that a factorisation would fill in badly."""
    mesh, unknowns = space.mesh, space.dofmap.index_map.size_global * space.dofmap.index_map_bs
    if mesh.topology.dim < 3 or unknowns ** (2 / 3) < _WIDE_SECTION:
        return False
    volume = mesh.comm.allreduce(fem.assemble_scalar(fem.form(1 * ufl.dx(mesh))))
    return unknowns ** (2 / 3) * volume ** (1 / 3) / longest_side(mesh) > _WIDE_SECTION


def longest_side(mesh: Any) -> float:
    """Of the box around the mesh."""
    corners = np.array([mesh.geometry.x.max(0, initial=-np.inf), -mesh.geometry.x.min(0, initial=np.inf)])
    mesh.comm.Allreduce(MPI.IN_PLACE, corners, MPI.MAX)
    return float(corners.sum(0).max())


def _is_symmetric(A: PETSc.Mat) -> bool:
    probe, product = A.createVecs()
    transposed = product.duplicate()
    probe.setRandom()
    A.mult(probe, product)
    A.multTranspose(probe, transposed)
    transposed.axpy(-1, product)
    symmetric = transposed.norm() <= 1e-11 * product.norm()
    for vector in (probe, product, transposed):
        vector.destroy()
    return symmetric
