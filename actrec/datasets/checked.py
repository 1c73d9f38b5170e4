"""A data set's videos, checked before any work."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import cached_property
from statistics import median

from actrec.core.errors import ActrecError, VideoError, first_few
from actrec.core.progress import progress_bar
from actrec.datasets.base import Clip, Dataset
from actrec.features.base import Extractor
from actrec.video.examining import readable_files
from actrec.video.file import VideoFile
from actrec.video.info import VideoInfo
from actrec.video.motion_map import places_of_motion, small_actor_note
from actrec.video.reader import VideoReader, rate_note

TOLERATED_SHARE = 0.05
TOLERATED_FILES = 3


def inspect_all(
    videos: Sequence[VideoFile], extractor: Extractor
) -> tuple[dict[VideoFile, VideoInfo], dict[VideoFile, str]]:
    """What each readable video holds, and why each of the others cannot be read."""
    infos, causes = {}, {}
    if extractor.reads_video:
        readable_files(videos)  # on all the cores
    for video in progress_bar(videos, title="Checking videos", unit="video", delay=2):
        try:
            infos[video] = extractor.inspect(video)
            _ = video.digest  # hashed now, under the progress bar
        except VideoError as error:
            causes[video] = str(error)
    return infos, causes


def cause_lines(causes: Mapping[VideoFile, str]) -> list[str]:
    return [f"{video.name}: {cause}" for video, cause in causes.items()]


def check_readable(causes: Mapping[VideoFile, str], total: int) -> None:
    if len({video.path for video in causes}) > TOLERATED_FILES and len(causes) > TOLERATED_SHARE * total:
        lines = first_few(cause_lines(causes), limit=20)
        raise ActrecError(f"{len(causes)} of {total} videos cannot be read. Replace or remove them:\n{lines}")


class CheckedVideos:
    """Probes every video on construction. `skipped` holds the cause for each that cannot be read."""

    def __init__(self, dataset: Dataset, extractor: Extractor, reader: VideoReader) -> None:
        self.dataset, self._reader, self._are_videos = dataset, reader, extractor.reads_video
        self.infos, self.skipped = inspect_all(list(dict.fromkeys([*dataset.clips, *dataset.videos])), extractor)

    def _skipped_videos(self) -> dict[VideoFile, str]:
        """A recording stands for its bouts."""
        return {video: self.skipped[video] for video in self.dataset.videos if video in self.skipped}

    def check(self) -> None:
        check_readable(self._skipped_videos(), len(self.dataset.videos))

    def skip(self, causes: Mapping[VideoFile, str]) -> None:
        self.skipped.update(causes)
        for recording in self.dataset.recordings.every if self.dataset.recordings else ():
            if recording.video in causes:
                self.skipped.update(dict.fromkeys(recording.bouts, causes[recording.video]))
        self.check()

    def skipped_lines(self) -> list[str]:
        return cause_lines(self._skipped_videos())

    def readable(self, clips: Sequence[Clip]) -> list[Clip]:
        return [clip for clip in clips if clip not in self.skipped]

    def readable_infos(self, clips: Sequence[Clip]) -> dict[VideoFile, VideoInfo]:
        return {clip: self.infos[clip] for clip in self.readable(clips)}

    def reader(self, train: Sequence[Clip]) -> VideoReader:
        """For a model trained on `train`, whose clips alone decide the working size and rate."""
        if self.dataset.published or not self._are_videos:
            return self._reader
        if not (infos := [self.infos[clip] for clip in train if clip in self.infos]):
            raise ActrecError(f"No training video can be read:\n{first_few(self.skipped_lines())}")
        return self._reader.fitted_to(infos)

    def model_reader(self, train: Sequence[Clip]) -> VideoReader:
        """How a saved model reads: as its run did, but a published set's model must also expect phone videos."""
        bounded = self.dataset.published and self._are_videos
        return self._reader.bounded_by(list(self.infos.values())) if bounded else self.reader(train)

    def clip_seconds(self, train: Sequence[Clip]) -> float:
        reader = self.reader(train)
        return median(reader.timed(info).seconds for info in self.readable_infos(train).values())

    def largest_side(self, train: Sequence[Clip]) -> int | None:
        """The longest short side of the training videos."""
        return max(min(info.shape) for info in self.readable_infos(train).values()) if self._are_videos else None

    def notes(self) -> list[str]:
        """How the data was understood."""
        rates = rate_note(self.infos, self.reader(self.dataset.training_sets[-1])) if self.infos else []
        return [*self.dataset.notes, *rates]

    def commonest_kind(self) -> list[VideoFile]:
        """The readable videos of the commonest size and region."""
        kinds = defaultdict(list)
        for video, info in self.readable_infos(self.dataset.videos).items():
            kinds[info.shape, video.region].append(video)
        return max(kinds.values(), key=len, default=[])

    @cached_property
    def small_actor(self) -> list[str]:
        """A note if the videos are shrunk so far that what moves in them is lost."""
        if not (self._are_videos and (videos := self.commonest_kind())):
            return []
        reader = self.reader(self.dataset.training_sets[-1])
        is_shrunk = min(videos[0].whole.shape) >= 3 * min(reader.shape(videos[0].whole))
        return small_actor_note(videos, reader, places_of_motion(videos)) if is_shrunk else []
