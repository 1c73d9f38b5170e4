"""A synthetic data set, drawn into video files on first use."""

import numpy as np

from actrec.core.errors import ActrecError
from actrec.core.progress import progress_bar
from actrec.datasets import figures
from actrec.datasets.base import Clip, Dataset, Source, Split
from actrec.video.paths import VIDEO_SUFFIXES, find_files
from actrec.video.writer import write_video

TRAIN_ACTORS = 12
TEST_ACTORS = 6


class Demo(Source):
    """A drawn data set.

    Each actor does every action in the same clothes and place, so that only motion tells the classes apart.
    """

    def read(self, suffixes: tuple[str, ...] = VIDEO_SUFFIXES) -> Dataset:
        if suffixes != VIDEO_SUFFIXES:
            raise ActrecError(
                "The demo set is videos, which these features do not read. Give dataset and dataset.root."
            )
        root, numbers = self.root, self.split_numbers(1)
        actors = {
            Clip(root / action / f"actor{actor:02}_{action}.mp4", (action,), f"actor{actor:02}"): actor
            for action in figures.ACTIONS
            for actor in range(TRAIN_ACTORS + TEST_ACTORS)
        }
        if root.is_dir() and set(find_files(root)) - {clip.path for clip in actors}:
            raise ActrecError(
                f"{root} holds videos that are not the synthetic demo set. To use them, add dataset=folder."
            )
        missing = [clip for clip in actors if not clip.path.exists()]
        for clip in progress_bar(missing, title="Drawing the synthetic demo set", unit="video", disable=not missing):
            write_video(clip.path, figures.film(clip.stratum, np.random.default_rng(actors[clip])))
        train = [clip for clip, actor in actors.items() if actor < TRAIN_ACTORS]
        test = [clip for clip, actor in actors.items() if actor >= TRAIN_ACTORS]
        return Dataset(name="synthetic demo", splits=[Split(number, train, test) for number in numbers])
