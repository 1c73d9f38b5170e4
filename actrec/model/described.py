"""One video's descriptors for a saved model. They pass through a temporary cache, exactly as they do in training."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace

import numpy as np
from torch import Tensor

from actrec.cache.descriptors import DescriptorStore
from actrec.cache.row_format import Precision
from actrec.cache.store import Cache
from actrec.core.errors import VideoError
from actrec.core.scratch import temporary_folder
from actrec.extraction.filling import jobs_for, run_jobs
from actrec.extraction.workers import Workers
from actrec.features.base import BatchExtractor
from actrec.features.outline import OUTLINE
from actrec.model.branch import Branch, fused
from actrec.video.activity import FINE_SIDE, is_still, small_actor
from actrec.video.file import VideoFile
from actrec.video.info import VideoInfo
from actrec.video.reader import VideoReader, inspect

Progress = Callable[[float], object]

NO_MOTION = "no motion seen"
MIN_ACTOR_PIXELS = 40  # at the working size
MIN_ACTOR_SHARE = 0.25


@dataclass(frozen=True)
class DescribedVideo:
    """There is a store for each branch and, for a model of recordings, a last one for the outline."""

    file: VideoFile
    branches: Sequence[Branch]
    stores: Sequence[DescriptorStore]

    @property
    def info(self) -> VideoInfo:
        return inspect(self.file)

    @property
    def shows_motion(self) -> bool:
        """Trajectories prove motion. A network describes any picture, so with one the frames are compared."""
        networks = [isinstance(branch.features, BatchExtractor) for branch in self.branches]
        if any(store.count(self.file) for store, network in zip(self.stores, networks, strict=False) if not network):
            return True
        return any(networks) and not is_still(self.stores[0].reader.frames(self.file))

    def doubt(self, largest_side: int | None) -> str | None:
        """Why the video should get no label. `largest_side` is the training videos', in pixels.

        Shrinking a frame can leave its actor too small to describe. That is looked for where no motion was seen, and
        where the frame is so much larger than any in training that the model cannot have met such actors.
        """
        reader, moves = self.stores[0].reader, self.shows_motion
        if self.branches[0].features.base.reads_video:
            info = self.info
            own, working = min(info.picture[2:] if info.picture else info.shape), min(reader.shape(info))
            if own >= 2 * (working if not moves else largest_side or np.inf):
                finer = replace(reader, short_side=min(own, FINE_SIDE), least_side=None)
                limit = min(MIN_ACTOR_PIXELS / working, MIN_ACTOR_SHARE)
                if share := small_actor(finer.frames(self.file, stride=4), limit):
                    return (
                        f"what moves is too small: {share * own:.0f} pixels of {own}, which shrink to "
                        f"{share * working:.0f}; crop the video around it"
                    )
        return None if moves else NO_MOTION

    def vector(self, part: tuple[float, float] | None = None) -> Tensor:
        """Of the whole video, or of a `part` given in fractions of it."""
        streams = [store.chunks_within(self.file, *part) if part else store.chunks(self.file) for store in self.stores]
        vectors = [branch.encoder(chunks) for branch, chunks in zip(self.branches, streams, strict=True)]
        return fused(vectors, [branch.weight for branch in self.branches])


@contextmanager
def described(
    file: VideoFile,
    branches: Sequence[Branch],
    reader: VideoReader,
    precision: Precision,
    *,
    workers: int,
    progress: Progress,
    window: int | None = None,
    outlined: bool = False,
) -> Iterator[DescribedVideo]:
    """A video's descriptors, as the model needs them.

    `progress` is called with each further share of the video that is done. `window` is the length, in frames, of any
    parts that will be encoded.
    """
    info = branches[0].features.base.inspect(file)
    with temporary_folder() as folder:
        every = [*(branch.features for branch in branches), *[OUTLINE] * outlined]
        stores = [DescriptorStore(Cache(folder), features, reader, precision, window=window) for features in every]
        networks = [store for store in stores if isinstance(store.features, BatchExtractor)]
        work = [(store, jobs_for(store, {file: info}, workers)) for store in networks]
        if others := [store for store in stores if store not in networks]:  # one pool takes all their jobs
            work.append((others[0], [job for store in others for job in jobs_for(store, {file: info}, workers)]))
        total = sum(job.frames for _, jobs in work for job in jobs) or 1
        for store, jobs in work:
            if causes := run_jobs(store, jobs, Workers(workers), lambda frames: progress(frames / total)):
                raise VideoError(causes[file.digest])
        yield DescribedVideo(file, branches, stores)
