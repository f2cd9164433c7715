"""Fitting the kind of law that the user asked for, with the symmetry and compressibility that the data shows."""

from dataclasses import dataclass

import numpy as np

from fem_ml import laws
from fem_ml.discovery.agreement import require_agreement
from fem_ml.discovery.classical import CLASSICAL, Start
from fem_ml.discovery.estimator import Estimate, Estimator
from fem_ml.discovery.networks import Networks
from fem_ml.discovery.simplest import simplest
from fem_ml.discovery.sources import Source
from fem_ml.discovery.stability import unstable_share
from fem_ml.laws import tensors
from fem_ml.specimens import Specimen

_FAMILIES = {"auto": None, "isotropic": 0, "one-fibre": 1, "two-fibres": 2}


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
        self.law = (
            self.law.lower()
            if isinstance(self.law, str)
            else self.law.law
            if isinstance(self.law, laws.Sheet)
            else self.law
        )
        if isinstance(self.law, laws.Law) and self.law.initial_state():
            raise ValueError("a law with history needs the load path: fit it with problem.solve_differentiable")

    def fit(self, estimator: Estimator, specimens: list[Specimen]) -> tuple[Estimate, laws.Formula | None]:
        """The estimate and the simplest formula. The sources are left as simulated with the estimate's law."""
        if isinstance(self.law, laws.Law):
            return _covering(estimator.fit(self.law.to(estimator.device)), estimator), None
        estimate = self._network(estimator, specimens)
        for source in estimator.sources:
            require_agreement(source)
        network = estimate.law
        assert isinstance(network, laws.FormulaNetwork)
        if self.law in CLASSICAL:
            return _covering(
                estimator.fit(CLASSICAL[self.law](Start.of(network)).to(estimator.device)), estimator
            ), None

        formula = simplest(estimator, network)
        if self.law == "formula":
            estimate = estimator.fit(formula)
        elif _is_unstable(_covering(estimate, estimator).law, estimator):
            estimate = estimator.average(network, neurons=False)
        if _is_unstable(_covering(estimate, estimator).law, estimator):
            raise ValueError(
                "the law that fits best is unstable within the measured strains; is the material plastic or damaged?"
            )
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
        if len(said) > 1:
            raise ValueError("the specimens disagree on whether the material is incompressible")
        if True in said and not sheets:
            raise ValueError(
                "an incompressible law and test curves go with plane-stress fields only, as linear cells lock; "
                "leave them out, and the fit finds the bulk modulus"
            )
        estimates = []
        for incompressible in said or ([True, False] if sheets and self.law != "linear" else [False]):
            estimates.append(Networks(estimator, bool(incompressible), self.seed).fit(families))
            if estimates[-1].weighted.explained():
                break
        # Compressibility has to halve what is not white noise in the misfit.
        estimate = (
            estimates[-1] if estimates[-1].weighted.spread() < estimates[0].weighted.spread() / 2 else estimates[0]
        )
        if self.law == "holzapfel" and not len(estimate.law.get_parameter("fibres")):
            raise ValueError("the data shows no fibres; to fit them all the same, give the symmetry")
        if estimate is not estimates[-1]:
            estimator.settle(estimate.law)
        return estimate


def _covering(estimate: Estimate, estimator: Estimator) -> Estimate:
    """Record the strains of the last simulation, in the plane if they are all of one 2D kind."""
    law, sources = estimate.law, estimator.sources
    isotropic = (
        not len(getattr(law, "fibres", ()))
        and isinstance(law, laws.InvariantLaw | laws.Ogden)
        and getattr(law, "isotropic", True)
    )
    planar = all(source.view(law) is law and source.gradients().shape[-1] == 2 for source in sources)

    def strains(source: Source) -> list:
        seen, batches = source.view(law), source.gradients().to(estimator.device).split(20_000)
        return [
            seen.completed(b) if isinstance(seen, laws.Sheet) else b if planar else tensors.padded(b) for b in batches
        ]

    law.coverage = laws.Coverage.around((b for source in sources for b in strains(source)), law.kinematics, isotropic)
    return estimate


def _is_unstable(law: laws.Law, estimator: Estimator) -> bool:
    return bool(np.any([unstable_share(source.view(law), source.gradients()) for source in estimator.sources]))
