"""Fitting the kind of law that the user asked for, with the symmetry and compressibility that the data shows."""

import copy
from dataclasses import dataclass

from fem_ml import laws
from fem_ml.discovery.agreement import require_agreement, rule_out_likely_causes
from fem_ml.discovery.claims import cover, cover_stably, instability
from fem_ml.discovery.classical import CLASSICAL, Start
from fem_ml.discovery.estimator import Estimate, Estimator
from fem_ml.discovery.networks import Networks
from fem_ml.discovery.parameters import material
from fem_ml.discovery.simplest import simplest
from fem_ml.specimens import Specimen

_FAMILIES = {"auto": None, "isotropic": 0, "one-fibre": 1, "two-fibres": 2}
# Stiff fibres kink where they are compressed, so a true law can be unstable at a few of its own data's strains.
_RARE = 0.02


@dataclass
class Choice:
    law: str | laws.Law
    symmetry: str
    seed: int

    def __post_init__(self) -> None:
        names = ["network", "formula", *CLASSICAL]
        if isinstance(self.law, str) and self.law.lower() not in names:
            raise ValueError(f"there is no law {self.law!r}; choose from {', '.join(names)}")
        if self.symmetry not in _FAMILIES:
            raise ValueError(f"there is no symmetry {self.symmetry!r}; choose from {', '.join(_FAMILIES)}")
        self.law = self.law.lower() if isinstance(self.law, str) else material(self.law)
        if isinstance(self.law, laws.Law) and self.law.initial_state():
            raise ValueError("a law with history needs the load path: fit it with problem.solve_differentiable")

    def fit(self, estimator: Estimator, specimens: list[Specimen]) -> tuple[Estimate, laws.Formula | None]:
        """The estimate and the simplest formula. The sources are left as simulated with the estimate's law."""
        sources, start = estimator.sources, self.law
        if isinstance(start, str):
            estimate = self._network(estimator, specimens)
            for source in sources:
                require_agreement(source, estimate.weighted.explained())
            network = estimate.law
            assert isinstance(network, laws.FormulaNetwork)
            if start not in CLASSICAL:
                return self._stable(estimator, estimate, network)
            start = CLASSICAL[start](Start.of(network))
        estimate = estimator.fit(start.to(estimator.device))
        cover(estimate.law, sources)
        return estimate, None

    def _stable(
        self, estimator: Estimator, estimate: Estimate, network: laws.FormulaNetwork
    ) -> tuple[Estimate, laws.Formula]:
        formula = simplest(estimator, network)
        if self.law == "formula":
            estimate = estimator.fit(formula)
        elif not cover_stably(network, estimator.sources):
            estimate = estimator.average(network, neurons=False)
        if not cover_stably(estimate.law, estimator.sources) and instability(estimate.law, estimator.sources) > _RARE:
            raise ValueError(
                "the best law is unstable within the measured strains; is the material plastic or damaged?"
            )
        formula.coverage = copy.deepcopy(estimate.law.coverage)
        return estimate, formula

    def _network(self, estimator: Estimator, specimens: list[Specimen]) -> Estimate:
        families, has_curves = _FAMILIES[self.symmetry], any(specimen.curves for specimen in specimens)
        if has_curves or self.law not in ("network", "formula", "holzapfel"):
            if families:
                raise ValueError(
                    "fibres are found from displacement fields alone, by the network, a formula or holzapfel"
                )
            families = 0
        said = {s.description.incompressible for s in specimens} - {None} | ({True} if has_curves else set())
        sheets = all(specimen.setting == "plane-stress" for specimen in specimens)
        if has_curves and self.law == "linear":
            raise ValueError("test curves are fitted at finite strain; choose another law")
        if len(said) > 1:
            raise ValueError("the specimens disagree on whether the material is incompressible")
        if True in said and not sheets:
            raise ValueError(
                "an incompressible law and test curves go with plane-stress fields only, as linear cells lock; "
                "leave them out, and the fit finds the bulk modulus"
            )
        estimates = []
        for incompressible in said or ([True, False] if sheets and self.law != "linear" else [False]):
            try:
                estimates.append(Networks(estimator, bool(incompressible), self.seed).fit(families))
            except ValueError:
                for source in estimator.sources:
                    rule_out_likely_causes(source)
                raise
            if estimates[-1].weighted.explained():
                break
        # Compressibility has to halve what is not white noise in the misfit.
        first, last = estimates[0], estimates[-1]
        estimate = last if last.weighted.spread() < first.weighted.spread() / 2 else first
        if self.law == "holzapfel" and not len(estimate.law.get_parameter("fibres")):
            raise ValueError("the data shows no fibres; to fit them all the same, give the symmetry")
        if estimate is not last:
            estimator.settle(estimate.law)
        return estimate
