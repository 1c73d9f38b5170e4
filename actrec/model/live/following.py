"""Following a stream with a model: from shots, through each region's labeller, to changes of label."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path

import numpy as np

from actrec.cache.descriptors import DescriptorStore
from actrec.cache.store import Cache
from actrec.core.errors import ActrecError, VideoError
from actrec.model.live.changes import THE_END, Change, Verdict
from actrec.model.live.labellers import CellLabeller, Labeller, WindowLabeller
from actrec.model.live.rows import LiveRows
from actrec.model.parts import Model
from actrec.model.timelines import encodings_of
from actrec.video.info import VideoInfo
from actrec.video.live import Break, Shot, shots_of
from actrec.video.regions import Region, Regions
from actrec.video.writer import RATE

MOST_RUN_FRAMES = 2**22  # float32 counts half frames exactly up to here, which is 39 hours at 30 a second

Watcher = Callable[[Shot, Sequence[Change]], object]  # it is given each shot, and each region's latest change


def _labeller(model: Model, video: VideoInfo, window: float | None) -> Labeller:
    length = model.window_frames(rate := model.reader.frame_rate(video), window)
    stores = [DescriptorStore(Cache(Path()), x, model.reader, model.precision, window=length) for x in model.extracted]
    rows = [LiveRows(store, video) for store in stores]
    if not model.temporal:
        return WindowLabeller(rows, model.judge, model.task, length, rate)
    return CellLabeller(
        rows, model.temporal._replace(refuses=model.refuse), encodings_of(model.branches), model.classes, rate
    )


class _Runs:
    """Cuts a stream at each break, and wherever its frames change their size."""

    def __init__(self, items: Iterable[Shot | Break]) -> None:
        self._items, self.end, self.note = iter(items), 0.0, THE_END
        self._held: Shot | None = None

    def first(self) -> Shot | None:
        """The shot that begins the next run, if there is one."""
        return self._held or next((item for item in self._items if isinstance(item, Shot)), None)

    def run(self, first: Shot) -> Iterator[Shot]:
        """Afterwards, `end` is when it ended, and `note` why. That is empty if the next follows at once."""
        item: Shot | Break | None = first
        for _ in range(MOST_RUN_FRAMES):
            if not isinstance(item, Shot) or item.video.shape != first.video.shape:
                break
            self.end = item.second + 1 / item.video.rate
            yield item
            item = next(self._items, None)
        self._held = item if isinstance(item, Shot) else None
        self.note = "" if self._held else item.note if isinstance(item, Break) else THE_END


class _Follower:
    def __init__(self, model: Model, regions: Regions | None, window: float | None, watcher: Watcher | None) -> None:
        self._model, self._regions, self._window, self._watcher = model, regions, window, watcher
        self.latest: dict[Region | None, Change] = {}

    def said(self, change: Change) -> Iterator[Change]:
        """If it is one."""
        before = self.latest.get(change.region)
        if not before or (set(before.labels), before.note) != (set(change.labels), change.note):
            self.latest[change.region] = change._replace(
                start=round(max(change.start, before.start if before else 0), 3)
            )
            yield self.latest[change.region]

    def _pictures(self, shots: Iterable[Shot], first: Shot) -> Iterator[tuple[float, Callable]]:
        for shot in shots:
            if self._watcher:
                self._watcher(shot, list(self.latest.values()))
            yield shot.second - first.second, shot.picture

    def run(self, first: Shot, shots: Iterable[Shot]) -> Iterator[Change]:
        model, step = self._model, 1 / self._model.reader.frame_rate(first.video)
        regions = model.places.regions_in(first.video.shape, self._regions)
        try:
            videos = [region.of(first.video) if region else first.video for region in regions]
        except VideoError as error:
            raise ActrecError(f"Cannot follow the stream: {error}.") from error
        labellers = [_labeller(model, video, self._window) for video in videos]

        def changes(region: Region | None, verdicts: Sequence[Verdict]) -> Iterator[Change]:
            for frame, labels, scores, note in verdicts:
                named = dict(zip(model.classes, scores, strict=True)) if scores else {}
                yield from self.said(Change(first.second + frame * step, labels, named, note, region))

        try:
            for frames in zip(*model.reader.working(self._pictures(shots, first), first.video, regions), strict=True):
                for region, labeller, frame in zip(regions, labellers, frames, strict=True):
                    yield from changes(region, labeller.push(frame()))
        finally:  # which also ends their threads
            last = [labeller.close() for labeller in labellers]
        for region, verdicts in zip(regions, last, strict=True):
            self.latest.setdefault(region, Change(first.second, (), {}, "", region))
            yield from changes(region, verdicts)


def follow(
    model: Model,
    items: Iterable[Shot | Break],
    *,
    regions: Regions | None = None,
    window: float | None = None,
    watcher: Watcher | None = None,
) -> Iterator[Change]:
    """Each break closes the segments under way, and so does the end."""
    runs, follower = _Runs(items), _Follower(model, regions, window, watcher)
    while first := runs.first():
        yield from follower.run(first, runs.run(first))
        for region in list(follower.latest) if runs.note else ():
            yield from follower.said(Change(runs.end, (), {}, runs.note, region))
    for region in list(follower.latest):
        yield from follower.said(Change(runs.end, (), {}, THE_END, region))


def warm_up(model: Model) -> None:
    """Load, or compile, all the code on a made-up moment, so that a real stream is not kept waiting."""
    noise = np.random.default_rng(0).integers(0, 256, (24, 32), np.uint8).repeat(4, 0).repeat(4, 1)
    frames = (np.where(np.arange(128) < 64, np.roll(noise, step, 0), noise) for step in range(40))
    list(follow(model, shots_of(frames, model.reader.rate or RATE), regions=()))
