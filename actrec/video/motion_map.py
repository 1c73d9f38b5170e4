"""Where in their frames some videos show motion, from a few pairs of frames of each."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

import cv2
import numpy as np

from actrec.core.errors import VideoError
from actrec.video.activity import LAG_SECONDS, what_moved
from actrec.video.file import VideoFile
from actrec.video.reader import VideoReader
from actrec.video.regions import LEAST_SIDE, Region
from actrec.video.source import keeping_places

MIN_ACTOR_PIXELS = 40  # at the working size
MIN_ACTOR_SHARE = 0.25
N_VIDEOS = 8
N_PAIRS = 6  # of each
JOINING_SHARE = 1 / 12  # of the short side: patches that are nearer are one place
LEAST_PLACE = 0.05  # of the motion
MOST_PLACES = 6
MARGIN = 0.25  # of a place's longer side, on each side of it


@keeping_places()
def motion_map(videos: Sequence[VideoFile]) -> np.ndarray:
    """How often each pixel changed, at a size that is quick to compare. The videos are of one size."""
    reader, masks = VideoReader(), []
    for video in videos[:: -(-len(videos) // N_VIDEOS)]:
        frames = video.span or range(video.whole.frames)
        lag = min(max(round(LAG_SECONDS * video.whole.rate), 1), len(frames) - 1)
        for start in np.unique(np.linspace(frames.start, frames.stop - 1 - lag, N_PAIRS).astype(int)).tolist():
            with suppress(VideoError, ValueError):
                (before,), (after,) = (
                    reader.frames(replace(video, span=range(n, n + 1), boxes=None)) for n in (start, start + lag)
                )
                masks.append(what_moved(before, after))
    return np.sum(masks, axis=0) if masks else np.zeros((1, 1))


def places_of_motion(videos: Sequence[VideoFile]) -> list[Region]:
    """Rectangles of the whole frame that hold nearly all of it, from left to right."""
    counts, (height, _), within = motion_map(videos), videos[0].whole.shape, videos[0].region
    reach = np.ones((max(round(JOINING_SHARE * min(counts.shape)), 1),) * 2, np.uint8)
    number, patches = cv2.connectedComponents(cv2.dilate((counts > 0).view(np.uint8), reach))
    weights, places = np.bincount(patches.ravel().astype(np.intp), counts.ravel(), number), []
    for patch in np.argsort(-weights)[:MOST_PLACES]:
        if weights[patch] > LEAST_PLACE * weights.sum():
            x, y, *size = (
                round(side * height / len(counts))
                for side in cv2.boundingRect(((patches == patch) & (counts > 0)).view(np.uint8))
            )
            places.append(Region.at(x + (within.x if within else 0), y + (within.y if within else 0), *size))
    return sorted(places, key=lambda place: place[1:])


def region_around_motion(videos: Sequence[VideoFile], places: Sequence[Region] = ()) -> Region | None:
    """One that would hold the largest place, with a margin."""
    if not (places := places or places_of_motion(videos)):
        return None
    (height, width), place = videos[0].index.info.shape, max(places, key=lambda each: each.width * each.height)
    margin = max(round(MARGIN * max(place.width, place.height)), LEAST_SIDE)
    x, y = max(place.x - margin, 0), max(place.y - margin, 0)
    return Region.at(
        x, y, min(place.x + place.width + margin, width) - x, min(place.y + place.height + margin, height) - y
    )


def small_actor_note(videos: Sequence[VideoFile], reader: VideoReader, places: Sequence[Region]) -> list[str]:
    """If shrinking these videos, which are of one size, leaves what moves in them too small to describe."""
    own, working = min((info := videos[0].whole).shape), min(reader.shape(info))
    largest = max((min(place.width, place.height) for place in places), default=own)
    if own < 2 * working or largest / own >= min(MIN_ACTOR_PIXELS / working, MIN_ACTOR_SHARE):
        return []
    return [
        f"What moves is too small: about {largest} pixels of {own}, which shrink to {largest * working // own}. Give "
        f"a region around it, such as dataset.regions=[{region_around_motion(videos, places)}]."
    ]
