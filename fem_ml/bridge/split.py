"""Dividing a residual into virtual work, which we assemble, and the rest, which DOLFINx does."""

from typing import Any, Literal

import ufl
from dolfinx import fem

from fem_ml.bridge import forms
from fem_ml.bridge.points import MaterialPoints
from fem_ml.bridge.quadrature_term import QuadratureTerm
from fem_ml.bridge.virtual_work import VirtualWork


class Split:
    """One term for each stress in each integral. Without `fast`, all are quadrature terms."""

    def __init__(
        self, residuals: list[ufl.Form], unknowns: list[fem.Function], compile_options: dict[str, Any], fast: bool
    ) -> None:
        self.virtual_work: list[VirtualWork] = []
        self.quadrature_terms: list[QuadratureTerm] = []
        self._unknowns, self._fast = unknowns, fast
        self._options = {name: compile_options[name] for name in ("form_compiler_options", "jit_options")}
        self._integrals = [[self._read(integral, form) for integral in form.integrals()] for form in residuals]

        restrained = any(
            integral.integral_type() == "cell" and forms.depends_on(integral, unknowns)
            for integrals in self._integrals
            for integral, _ in integrals
        )
        laws = [stress.law for form in residuals for stress in forms.stresses_in(form)]
        if not restrained and any(law.incompressible for law in laws):
            raise ValueError(
                "the law is incompressible and nothing in the residual keeps the volume: "
                "add a pressure unknown, give the law a bulk modulus, or use law.plane_stress()"
            )

    def rest(self, stand_in: Literal["value", "linearised"]) -> list[ufl.Form]:
        """The residuals without virtual work, each remaining stress replaced by its term's stand-in."""
        return [
            ufl.Form(
                [
                    ufl.replace(integral, {term.points.stress: getattr(term, stand_in) for term in terms})
                    for integral, terms in integrals
                    if not isinstance(integral.integrand(), ufl.classes.Zero)
                ]
            )
            for integrals in self._integrals
        ]

    def _read(self, integral: ufl.Integral, form: ufl.Form) -> tuple[ufl.Integral, list[QuadratureTerm]]:
        u, rest = self._unknowns[0], integral.integrand()
        # As in DOLFINx, one measure's subdomain_data serves all integrals of its type in the form.
        given = form.subdomain_data()[integral.ufl_domain()][integral.integral_type()]
        integral = integral.reconstruct(subdomain_data=next((data for data in given if data is not None), None))
        if not (stresses := forms.stresses_in(integral)):
            return integral, []
        if integral.integral_type() != "cell":
            raise ValueError("in a residual, fem_ml.stress belongs in cell integrals (dx), and not in ds or dS")
        if any(forms.depends_on(f, self._unknowns) for stress in stresses for f in stress.fields.values()):
            raise ValueError("a law's parameter may not depend on the unknown")
        if any(stress.function_space.mesh is not u.function_space.mesh for stress in stresses):
            raise ValueError("each stress must live on the mesh of the first unknown")
        mesh = u.function_space.mesh
        where = forms.rule_of(integral, mesh), forms.cells_of(integral, mesh)

        works, rest = forms.split_virtual_work(rest, u) if self._fast else ([], rest)
        self.virtual_work += [VirtualWork(MaterialPoints(s, *where, self._options), u, weight) for weight, s in works]
        terms = [QuadratureTerm(MaterialPoints(s, *where, self._options)) for s in forms.stresses_in(rest)]
        self.quadrature_terms += terms
        return integral.reconstruct(integrand=rest, metadata=where[0].metadata if terms else None), terms
