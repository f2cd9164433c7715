"""The strains and the settings in which a discovered law is claimed to hold."""

from collections.abc import Iterator, Sequence

from torch import Tensor

from fem_ml import laws
from fem_ml.discovery.sources import FieldSource, Source
from fem_ml.discovery.stability import unstable_share
from fem_ml.laws import tensors

_SHRINK, _SHRINKINGS = 0.95, 7


def cover(law: laws.Law, sources: Sequence[Source]) -> None:
    """Record the strains of the last simulation, in the plane if they are all plane strains."""
    planar = _settings(sources) == {"plane-strain"}

    def strains() -> Iterator[Tensor]:
        for source in sources:
            seen = source.view(law)
            for batch in source.gradients().to(next(law.parameters()).device).split(20_000):
                yield (
                    seen.completed(batch)
                    if isinstance(seen, laws.Sheet)
                    else batch
                    if planar
                    else tensors.padded(batch)
                )

    law.coverage = laws.Coverage.around(strains(), law.kinematics, _is_isotropic(law))


def instability(law: laws.Law, sources: Sequence[Source]) -> float:
    """The largest share of probe strains, of any source, at which the law is unstable within its coverage."""
    return max(unstable_share(source.view(law), source.gradients()) for source in sources)


def cover_stably(law: laws.Law, sources: Sequence[Source]) -> bool:
    """`cover`, less the outermost strains if that leaves the law stable. Says whether it is."""
    cover(law, sources)
    assert law.coverage is not None
    whole = law.coverage.bounds.clone()
    for _ in range(_SHRINKINGS):
        if not instability(law, sources):
            return True
        law.coverage.bounds *= _SHRINK
    law.coverage.bounds.copy_(whole)
    return False


def restricted(law: laws.Law, sources: Sequence[Source]) -> laws.Law:
    """The law in no more settings than the data determined it in."""
    settings = _settings(sources)
    if settings == {"plane-strain"}:
        law.setting = "plane-strain"
    has_fields = any(isinstance(source, FieldSource) for source in sources)
    return law.plane_stress() if settings == {"plane-stress"} and has_fields else law


def _settings(sources: Sequence[Source]) -> set[str]:
    return {source.specimen.setting if isinstance(source, FieldSource) else "plane-stress" for source in sources}


def _is_isotropic(law: laws.Law) -> bool:
    """Of a user's own energy, that is not known."""
    has_fibres = len(getattr(law, "fibres", ())) > 0
    return isinstance(law, laws.InvariantLaw) and getattr(law, "isotropic", not has_fibres)
