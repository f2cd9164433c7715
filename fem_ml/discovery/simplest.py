"""The simplest closed-form energy that explains the data."""

from collections.abc import Sequence

import numpy as np
import torch

from fem_ml import laws
from fem_ml.discovery.averaging import Search
from fem_ml.discovery.estimator import Estimator, sampled
from fem_ml.discovery.parameters import stress_slopes
from fem_ml.discovery.sources import Source

# A formula has at most this many terms, and each has to raise the log evidence by this much.
_TERMS, _PRICE = 6, 4.0
# The misfit, linearised about the network, holds for formulas within this distance of it.
_NEAR = 0.05


def simplest(estimator: Estimator, network: laws.FormulaNetwork) -> laws.Formula:
    """The sources must have been simulated with the network."""
    search = estimator.search(network, neurons=False, levels=1, price=_PRICE, signed=True, most=_TERMS)[0]
    formula, count = _best(search, network), len(network.terms)
    if distance(formula, network, estimator.sources) < _NEAR:
        return formula
    # No formula explains the data as the network does. Take the nearest, in which each term gains about 1%.
    rows = []
    for source in estimator.sources:
        seen, grad_u = source.view(network), sampled(source)
        slopes = stress_slopes(seen, grad_u)[..., :count]
        stress = seen.stress(grad_u)
        rows.append((torch.cat([slopes, -stress[..., None]], -1).flatten(0, 2) / (0.003 * stress.norm())).cpu())
    return _best(
        Search(np.linalg.qr(np.vstack(rows), "r"), search.scale[:count], search.prices, [], most=_TERMS), network
    )


def distance(formula: laws.Law, law: laws.Law, sources: Sequence[Source]) -> float:
    """Between their stresses on the sources' strains, relative to the law's."""
    ours, theirs = (
        torch.cat([source.view(one).stress(sampled(source)).flatten().cpu() for source in sources])
        for one in (formula, law)
    )
    return ((ours - theirs).norm() / theirs.norm()).nan_to_num(torch.inf).item()


def _best(search: Search, network: laws.FormulaNetwork) -> laws.Formula:
    model, count = search.best(), len(network.terms)
    mean, chosen = search.posterior(model).mean, sorted(model[0])
    turns = mean[count : count + network.fibres.numel()].reshape(-1, 3)
    fibres = network.fibres.cpu().numpy() + (turns if len(turns) else 0)
    formula = laws.Formula([network.terms[k] for k in chosen], mean[chosen], fibres, network.incompressible)
    return formula.to(network.coefficients.device)
