"""From no knowledge to a fitted network: a neo-Hookean start, then all terms, then fibres where they help."""

from dataclasses import dataclass

import numpy as np
import torch
from scipy.optimize import nnls

from fem_ml import laws
from fem_ml.discovery.estimator import Estimate, Estimator, sampled
from fem_ml.discovery.noise import ridge
from fem_ml.discovery.parameters import trainable
from fem_ml.discovery.sources import FieldSource
from fem_ml.laws import tensors
from fem_ml.laws.formula import FIBRE_TERMS, terms_for
from fem_ml.laws.invariants import FiniteIsotropic
from fem_ml.learn.force_misfit import ForceMisfit

# A family of fibres has to raise the log evidence by this much, and to carry this share of the stress.
_DECISIVE, _NOTICEABLE = 15.0, 0.02
# The first is convex under tension, so it finds an equilibrium wherever any law does.
_START_TERMS = ["I1 - 3 - 2*ln(J)", "I1b - 3", "I2b - 3", "(I1b - 3)**2", "(J - 1)**2"]


@dataclass
class Networks:
    estimator: Estimator
    incompressible: bool
    seed: int = 0

    def start(self) -> laws.Formula:
        """A simple law of about the measured stiffness, with which the specimens can be simulated."""
        terms = ["I1b - 3"] if self.incompressible else _START_TERMS
        law = laws.Formula(terms, np.eye(len(terms))[0], incompressible=self.incompressible).to(self.estimator.device)
        plain, solids = law.coefficients.clone(), [s for s in self.estimator.sources if s.view(law) is law]
        if solids and isinstance(solids[0], FieldSource):
            # The balance of forces is linear in the coefficients. Noise biases it, but it is a good start.
            misfit = ForceMisfit(law, solids[0].experiment, smooth=True)
            matrix, residual = misfit.jacobian(["coefficients"]), misfit.residual()
            if matrix.isfinite().all():
                found = plain.new_tensor(nnls(matrix.cpu().numpy(), (matrix @ plain - residual).cpu().numpy())[0])
                law.coefficients.copy_(found + 0.01 * found[:4].sum() * plain)
        try:
            self.estimator.settle(law)
        except ValueError:
            law.coefficients.copy_(plain)
            self.estimator.settle(law)
        ratios = []
        for source in self.estimator.sources:
            measured = source.forces.ravel()
            ratios.append(measured @ measured / ((measured + source.errors()[-1]) @ measured))
        if not min(ratios) > 0:
            raise ValueError("the forces act against the displacements")
        law.coefficients.data *= np.exp(np.log(ratios).mean())
        return law

    def fit(self, families: int | None) -> Estimate:
        """With that many families of fibres, or as many as the data shows."""
        law = self.widened(self.start(), [])
        self.estimator.allow_for_meshes(self.estimator.average(law, iterations=2, neurons=False))
        estimate = self.estimator.average(law, iterations=3)
        while len(law.fibres) < (2 if families is None else families):
            direction, gain = self._likeliest_fibre(law)
            # One family can mimic much of a second, and what it leaves then passes for correlated noise.
            needed = 0 if len(law.fibres) and max(estimate.weighted.redundancies) > 1 else _DECISIVE
            if families is None and gain <= needed:
                break
            wider = self.widened(law, [*law.directions().tolist(), direction])
            trial = self.estimator.average(wider, iterations=8)
            if families is None and not self._needs_last_family(trial, estimate):
                break
            law, estimate = wider, trial
        self.estimator.settle(law)
        self.estimator.allow_for_meshes(estimate)
        return self.estimator.average(law)

    def widened(self, law: laws.Formula, fibres: list[list[float]]) -> laws.FormulaNetwork:
        """The network with every term for these fibres, which starts as the law's formula."""
        terms = terms_for(len(fibres), self.incompressible)
        known = dict(zip(law.terms, law.coefficients.tolist(), strict=True))
        wider = laws.FormulaNetwork(
            terms,
            [known.get(term, 0.0) for term in terms],
            fibres,
            self.incompressible,
            ranges=self._ranges(law),
            seed=self.seed,
        )
        return wider.to(self.estimator.device)

    def _ranges(self, law: laws.Law) -> list[float]:
        sizes = []
        for source in self.estimator.sources:
            seen, grad_u = source.view(law), sampled(source)
            full = seen.completed(grad_u) if isinstance(seen, laws.Sheet) else grad_u
            I1, I2, J = FiniteIsotropic(full).values
            I1b, I2b, strain = I1 * J ** (-2 / 3), I2 * J ** (-4 / 3), 2 * tensors.strain(grad_u, "finite")
            rows = torch.stack([I1b - 3, I2b - I1b, J - 1, strain.flatten(1).norm(dim=1)]).abs()
            sizes.append(rows.quantile(0.995, dim=1).cpu())
        return torch.stack(sizes).amax(0).clamp(min=1e-12).tolist()

    def _likeliest_fibre(self, law: laws.Formula) -> tuple[list[float], float]:
        """The direction, of some that are spread evenly, whose fibres would raise the log evidence most."""
        solid = any(isinstance(s, FieldSource) and s.specimen.setting == "3d" for s in self.estimator.sources)
        if solid:
            heights, angles = (np.arange(40) + 0.5) / 40, np.arange(40) * np.pi * (3 - 5**0.5)
        else:
            heights, angles = np.zeros(18), np.arange(18) * np.pi / 18
        radii = np.sqrt(1 - heights**2)
        directions = np.column_stack([radii * np.cos(angles), radii * np.sin(angles), heights]).tolist()
        probes = [
            laws.Formula(FIBRE_TERMS[0][:1], [1.0], [n], self.incompressible).to(self.estimator.device)
            for n in directions
        ]
        scale = self.estimator.scales(law)
        modulus = scale[0]
        matrix = self.estimator.linearise(law, np.append(scale, [modulus] * len(probes)), probes).matrix

        def evidence(extra: list[int]) -> float:
            part, spread = matrix[:, [*range(len(scale)), *extra, -1]], np.append(scale, [modulus] * len(extra))
            step = ridge(part, spread)[0]
            cost = np.square(part @ np.append(step, 1)).sum() + np.square(step / np.where(spread > 0, spread, 1)).sum()
            return -cost / 2 if not extra or step[-1] > 0 else -np.inf

        gains = np.array([evidence([len(scale) + k]) for k in range(len(probes))]) - evidence([])
        return directions[gains.argmax()], gains.max()

    def _needs_last_family(self, trial: Estimate, before: Estimate) -> bool:
        """Whether it carries stress, and more than halves what is not white noise in the misfit."""
        law = trial.law
        assert isinstance(law, laws.Formula)
        own = law.coefficients.new_tensor([term in FIBRE_TERMS[len(law.fibres) - 1] for term in law.terms]).bool()
        source = self.estimator.sources[0]
        seen, grad_u = source.view(law), sampled(source)
        name = next(iter(trainable(seen)))
        stress, without = seen.stress(grad_u), seen.respond(grad_u, overrides={name: law.coefficients * ~own}).stress
        noticeable = bool((stress - without).norm() > _NOTICEABLE * stress.norm())
        return noticeable and trial.weighted.spread() < before.weighted.spread() / 2
