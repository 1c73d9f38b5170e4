"""Synthetic data sets, drawn into video files on first use."""

from pathlib import Path

import numpy as np
from pydantic.dataclasses import dataclass

from actrec.core.atomic import atomic_path
from actrec.core.errors import ActrecError
from actrec.core.progress import progress_bar
from actrec.core.settings import STRICT
from actrec.core.spreadsheet import as_csv
from actrec.datasets import figures
from actrec.datasets.base import Clip, Dataset, Source, Split
from actrec.datasets.own import Listing
from actrec.datasets.table import Table
from actrec.video.paths import VIDEO_SUFFIXES, find_files
from actrec.video.writer import RATE, write_video

TRAIN_ACTORS = 12
TEST_ACTORS = 6
RECORDINGS = ("train", "train", "train", "train", "test", "new")
ANNOTATED = ("jumping_jack", "squat", "wave", "rest")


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
            write_video(clip.path, figures.film([(clip.stratum, figures.FRAMES)], np.random.default_rng(actors[clip])))
        train = [clip for clip, actor in actors.items() if actor < TRAIN_ACTORS]
        test = [clip for clip, actor in actors.items() if actor >= TRAIN_ACTORS]
        return Dataset(name="synthetic demo", splits=[Split(number, train, test) for number in numbers])


def _script(rng: np.random.Generator) -> list[tuple[str, int]]:
    """Each action twice, and never twice in a row. Wandering is not annotated."""
    first, second = (rng.permutation([*ANNOTATED, "wander"]).tolist() for _ in range(2))
    actions = [*first, *(second[::-1] if second[0] == first[-1] else second)]
    return [(action, int(rng.uniform(1.5, 4) * RATE)) for action in actions]


def draw_recordings(table: Path) -> None:
    """The table, and the recordings beside it. The last, in `new/`, is not annotated."""
    rows: list[tuple[object, ...]] = [("path", "label", "start", "end", "split")]
    for actor, side in enumerate(progress_bar(RECORDINGS, title="Drawing the synthetic recordings", unit="video")):
        script, name, start = _script(rng := np.random.default_rng(actor)), f"{side}/actor{actor:02}.mp4", 0
        if not (table.parent / name).exists():
            write_video(table.parent / name, figures.film(script, rng))
        for action, length in script:
            rows += [(name, action, start / RATE, (start + length) / RATE, side)] * (
                side != "new" and action in ANNOTATED
            )
            start += length
    with atomic_path(table) as partial:
        partial.write_text(as_csv(rows), newline="")


@dataclass(frozen=True, kw_only=True, config=STRICT)
class DemoRecordings(Table):
    """Drawn recordings, and their table at `root`."""

    def listing(self, suffixes: tuple[str, ...] = VIDEO_SUFFIXES) -> Listing:
        if not self.root.exists():
            draw_recordings(self.root)
        return super().listing(suffixes)
