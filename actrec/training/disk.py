"""`cache_descriptors=auto`: descriptors are kept if the disk has room for them."""

from dataclasses import replace

from actrec.cache.store import readable_size
from actrec.training.experiment import Experiment
from actrec.training.unkept_extraction import UnkeptExtraction
from actrec.training.weighting import has_open_weight

BUSY_FOOTAGE = 1.3  # times the typical size


def within_the_disk(experiment: Experiment) -> Experiment:
    """The experiment, or one that stores only vectors. Work that needs descriptors is left, to be refused later."""
    if not experiment.checked_videos.infos:
        return experiment
    sizes = {
        name: size
        for name, each in experiment.extractions.items()
        if not (each.features.base.from_network or has_open_weight(experiment.encoders[name]))
        and not experiment.end_to_end
        and (size := each.missing_bytes())
    }
    size, cache = sum(sizes.values()), next(iter(experiment.extractions.values())).cache
    if not size or BUSY_FOOTAGE * size + experiment.vector_bytes <= (free := cache.free_space):
        return experiment
    note = (
        f"Only the vectors are stored: the descriptors would add about {readable_size(size)}, and {cache.root} has "
        f"{readable_size(free)} free. Another encoder or seed will extract again."
    )
    unkept = {name: UnkeptExtraction.in_place_of(experiment.extractions[name]) for name in sizes}
    return replace(experiment, extractions={**experiment.extractions, **unkept}, notes=[*experiment.notes, note])
