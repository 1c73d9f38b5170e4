"""One video's descriptors for a saved model. They pass through a temporary cache, exactly as they do in training."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from torch import Tensor

from actrec.cache.descriptors import DescriptorStore
from actrec.cache.row_format import Precision
from actrec.cache.store import Cache
from actrec.cache.windows import Between
from actrec.core.errors import VideoError
from actrec.core.scratch import temporary_folder
from actrec.extraction.filling import jobs_for, run_jobs
from actrec.extraction.workers import Workers
from actrec.features.base import BatchExtractor, Features
from actrec.model.branch import Branch, fused
from actrec.video.activity import FINE_SIDE, is_still, small_actor
from actrec.video.file import VideoFile
from actrec.video.info import VideoInfo
from actrec.video.motion_map import MIN_ACTOR_PIXELS, MIN_ACTOR_SHARE, region_around_motion
from actrec.video.reader import VideoReader, inspect

Progress = Callable[[float], object]

NO_MOTION = "no motion seen"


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
    def rows(self) -> list[Between]:
        return [partial(store.between, self.file) for store in self.stores]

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
                    region = region_around_motion([self.file])
                    return (
                        f"what moves is too small: {share * own:.0f} pixels of {own}, which shrink to "
                        f"{share * working:.0f}; give a region around it{f', such as {region}' * bool(region)}"
                    )
        return None if moves else NO_MOTION

    def vector(self) -> Tensor:
        vectors = [x.encoder(store.chunks(self.file)) for x, store in zip(self.branches, self.stores, strict=True)]
        return fused(vectors, [branch.weight for branch in self.branches])


@contextmanager
def described(
    files: Sequence[VideoFile],
    branches: Sequence[Branch],
    features: Sequence[Features],
    reader: VideoReader,
    precision: Precision,
    *,
    workers: int,
    progress: Progress,
    window: int | None = None,
) -> Iterator[list[DescribedVideo]]:
    """The descriptors of a video's regions, from each of the `features`, of which the first are the branches'.

    `progress` is called with each further share of the video that is done. `window` is the length, in frames, of any
    parts that will be encoded.
    """
    infos = {file: branches[0].features.base.inspect(file) for file in files}
    with temporary_folder() as folder:
        stores = [DescriptorStore(Cache(folder), each, reader, precision, window=window) for each in features]
        networks = [[store] for store in stores if isinstance(store.features, BatchExtractor)]
        others = [store for store in stores if not isinstance(store.features, BatchExtractor)]
        work = [(own[0], jobs_for(own, infos, workers)) for own in (*networks, others) if own]
        total = sum(job.frames for _, jobs in work for job in jobs) or 1
        for store, jobs in work:
            if causes := run_jobs(store, jobs, Workers(workers), lambda frames: progress(frames / total)):
                raise VideoError(next(iter(causes.values())))
        yield [DescribedVideo(file, branches, stores) for file in files]
