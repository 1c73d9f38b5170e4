"""Small pictures of videos, for the report."""

from base64 import b64encode
from functools import lru_cache
from pathlib import Path

import cv2
import numpy as np

from actrec.core.errors import VideoError
from actrec.video.file import VideoFile
from actrec.video.paths import VIDEO_SUFFIXES
from actrec.video.reader import VideoReader, inspect
from actrec.video.regions import Region
from actrec.video.source import keeping_places

N_FRAMES = 3
SHORT_SIDE = 112


@lru_cache(1024)  # a sweep's reports share most of their mistakes
def _strip(path: Path, span: range | None, region: Region | None, _content: str) -> str:
    n_frames, first = inspect(VideoFile(path, span=span)).frames, span.start if span else 0
    starts = [first + (2 * index + 1) * n_frames // (2 * N_FRAMES) for index in range(N_FRAMES)]
    reader = VideoReader(short_side=SHORT_SIDE)
    with keeping_places():
        frames = [
            f for start in starts for f in reader.frames(VideoFile(path, span=range(start, start + 1), region=region))
        ]
    return b64encode(cv2.imencode(".jpg", np.hstack(frames)[..., ::-1].copy())[1].data).decode() if frames else ""


def thumbnail(video: VideoFile | None) -> str:
    """A few frames side by side, as a JPEG in base64. Empty if there is no video to show."""
    if video is None or not (video.path.suffix.lower() in VIDEO_SUFFIXES or video.path.is_dir()):
        return ""
    try:
        return _strip(video.path, video.span, video.region, video.content)
    except VideoError:  # it has gone since it was scored
        return ""
