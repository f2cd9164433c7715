"""What the data cannot determine, in words."""

from collections.abc import Sequence

from fem_ml import laws
from fem_ml.discovery.agreement import yields
from fem_ml.discovery.claims import instability
from fem_ml.discovery.estimator import sampled
from fem_ml.discovery.result import Discovery
from fem_ml.discovery.sources import CurveSource, FieldSource, Source


def caveats(found: Discovery, sources: Sequence[Source]) -> list[str]:
    fields, law = [source.specimen for source in sources if isinstance(source, FieldSource)], found.estimate.law
    modes, settings = {s.curve.mode for s in sources if isinstance(s, CurveSource)}, {s.setting for s in fields}
    redundancy = max(found.estimate.weighted.redundancies)
    vague = [
        name for name, (value, half) in found.intervals().items() if half > (10 if "angle" in name else abs(value))
    ]
    faults = zip(sources, (agreement.fault() for agreement in found.agreements), strict=True)
    notes = [f"This form of law does not explain {source.name}: it {fault}." for source, fault in faults if fault]
    if settings == {"plane-strain"} and not modes:
        notes.append("Plane-strain data does not separate I1 from I2, so the law holds in plane strain only.")
    if settings == {"plane-stress"} and not law.incompressible:
        notes.append("Plane-stress data does not show the thickness strain, so the law holds in plane stress only.")
    if law.incompressible and fields and not any(s.description.incompressible for s in fields):
        notes.append("Incompressibility explains the in-plane data, but the thickness was not measured.")
    if not fields and "equibiaxial" not in modes:
        notes.append("Without an equibiaxial test, the dependence on I2 is poorly known.")
    if len(getattr(law, "fibres", ())) and "3d" not in settings:
        notes.append("Fibres are taken to lie in the specimen's plane.")
    if any(not s.description.mesh and not s.description.margin for s in fields):
        notes.append(
            "The outermost points are taken as the specimen's free edge. If the field stops short of it, the stress "
            "is too high by that share of the width: give `margin` or a mesh."
        )
    if redundancy > 5:
        notes.append(
            f"The errors are correlated, as after smoothing or where the model falls short: {redundancy:.0f} values "
            "count as one. The bands allow for that roughly, and not for a bias that all values share."
        )
    if outside := max((source.view(law).reach(sampled(source)) > 1).double().mean().item() for source in sources):
        notes.append(
            f"The law would be unstable at the outermost {outside:.1%} of the strains, and claims only the rest."
        )
    if unstable := instability(law, sources):
        notes.append(
            f"The law is not strongly elliptic at {unstable:.1%} of the strains probed within its range, as where "
            "stiff fibres are compressed. A solution that reaches those may depend on its mesh."
        )
    if any(map(yields, sources)):
        notes.append("The material softens as a plastic one would. Only an unloading step can show that it is elastic.")
    if vague:
        notes.append(f"The data does not determine {', '.join(vague)}.")
    if not isinstance(law, laws.FormulaNetwork):
        notes.append("The intervals assume that the material follows this form of law.")
    return notes
