"""Small videos with known motion, and ways to save and read them."""

import struct
from itertools import pairwise

import av
import cv2
import numpy as np

from actrec.video import writer
from actrec.video.file import VideoFile
from actrec.video.reader import VideoReader

MOVES = {"left": (-2, 0), "right": (2, 0), "down": (0, 2)}


def texture(rng, height, width):
    noise = cv2.GaussianBlur(rng.random((height, width), np.float32), (0, 0), 1.5)
    return cv2.normalize(noise, None, 0, 255, cv2.NORM_MINMAX, cv2.CV_8U)


def shifted(image, dx, dy):
    shift = np.float32([[1, 0, dx], [0, 1, dy]])
    return cv2.warpAffine(image, shift, image.shape[::-1], flags=cv2.INTER_CUBIC, borderMode=cv2.BORDER_REFLECT)


def moving_patch(move, *, seed=0, n_frames=20, shape=(80, 100), pan=(0, 0)):
    """RGB frames of a textured square that crosses a textured scene at `move` pixels a frame, as the camera pans."""
    rng = np.random.default_rng(seed)
    scene, patch, mask = texture(rng, *shape), texture(rng, *shape), np.zeros(shape, np.uint8)
    mask[shape[0] // 2 - 14 : shape[0] // 2 + 14, shape[1] // 2 - 14 : shape[1] // 2 + 14] = 255
    frames = []
    for time in np.arange(n_frames) - n_frames / 2:
        offset = time * np.add(move, pan)
        grey = np.where(shifted(mask, *offset) > 127, shifted(patch, *offset), shifted(scene, *time * np.array(pan)))
        frames.append(np.dstack([grey] * 3))
    return frames


def write_video(path, frames, *, rate=25, rotation=0):
    path.parent.mkdir(parents=True, exist_ok=True)
    with av.open(str(path), "w") as container:
        stream = container.add_stream("mpeg4", rate=rate)
        stream.cctx.height, stream.cctx.width = frames[0].shape[:2]
        stream.cctx.bit_rate = 4_000_000
        if rotation:
            stream.set_display_rotation(rotation)
        for frame in frames:
            container.mux(stream.encode(av.VideoFrame.from_ndarray(frame, format="rgb24")))
        container.mux(stream.encode())
    return path


def encode(path, frames, codec="libx264", *, rate=25, pixels="yuv420p", tags=None, **options):
    with av.open(str(path), "w") as container:
        stream = container.add_stream(codec, rate=rate, options=options)
        (stream.cctx.height, stream.cctx.width), stream.cctx.pix_fmt, stream.cctx.thread_count = (
            frames[0].shape[:2],
            pixels,
            1,
        )
        for name, value in (tags or {}).items():
            setattr(stream.cctx, name, value)
        for frame in frames:
            form = "rgb24" if frame.dtype == np.uint8 else "rgb48le" if frame.ndim == 3 else "gray16le"
            container.mux(stream.encode(av.VideoFrame.from_ndarray(frame, format=form)))
        container.mux(stream.encode())
    return path


def read(path, span=None, **settings):
    return np.array(list(VideoReader(**settings).frames(VideoFile(path, span=span))))


def error(found, expected):
    return np.abs(np.asarray(found, int) - expected).mean()


def write_classes(root, count, *, first_seed=0, n_frames=20):
    """A folder of `count` videos for each of `MOVES`."""
    for offset, (name, move) in enumerate(MOVES.items()):
        for index in range(count):
            seed = first_seed + offset * count + index
            write_video(root / name / f"{first_seed + index:03}.avi", moving_patch(move, seed=seed, n_frames=n_frames))
    return root


def write_seq(path, frames, *, stamp=8, form=201):
    """A Norpix file of JPEG frames, with time stamps of `stamp` bytes."""
    header = bytearray(1024)
    struct.pack_into("<I", header, 0, 0xFEED)
    struct.pack_into("<9Id", header, 548, *frames[0].shape[1::-1], 24, 8, frames[0].size, form, len(frames), 0, 0, 30)
    images = [cv2.imencode(".jpg", frame[..., ::-1].copy())[1].tobytes() for frame in frames]
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(header + b"".join(struct.pack("<I", 4 + len(image)) + image + bytes(stamp) for image in images))
    return path


USUAL = [(move, 30) for move in (*MOVES, "rest")] * 2


def recording(script, *, seed=0):
    """RGB frames of a square that does each move of the `script` for so many frames. Its texture slides with it."""
    rng = np.random.default_rng(seed)
    scene, patch, place, frames = texture(rng, 80, 100), texture(rng, 32, 32), np.zeros(2, int), []
    for move, length in script:
        for _ in range(length):
            place += MOVES.get(move, (0, 0))
            layer = np.full(scene.shape, -1)
            layer[24:56, 34:66] = patch
            layer = np.roll(layer, place[::-1], (0, 1))
            frames.append(np.dstack([np.where(layer < 0, scene, layer).astype(np.uint8)] * 3))
    return frames


def write_recordings(folder, scripts, *, shuffled=True, lossless=False):
    """The path, move, start and end of each bout of each recording. Shuffled, no move follows itself."""
    rows = []
    for day, script in enumerate(scripts):
        rng, path = np.random.default_rng(day), folder / f"day{day}.{'nut' if lossless else 'mp4'}"
        while shuffled:
            script = [script[index] for index in rng.permutation(len(script))]
            if all(one != other for one, other in pairwise(script)):
                break
        writer.write_video(path, recording(script, seed=day), lossless=lossless)
        edges = pairwise(np.cumsum([0, *(length for _, length in script)]) / 25)
        rows += [(str(path), move, *map(float, times)) for (move, _), times in zip(script, edges, strict=True)]
    return rows
