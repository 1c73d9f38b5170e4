"""Whether a Weizmann model's answers survive other forms of a video, and how right its timelines are.

    python benchmarks/other_forms.py WEIZMANN [--model DIR] [--cache-dir DIR]

The default model is fitted on six people, unless one is given, and the other three's 30 clips are tested. The forms
are made by the `ffmpeg` program. For a timeline the clips are shuffled, and joined with gaps of 0.5 to 3 s.
"""

import argparse
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path

import av
import numpy as np

import actrec
from actrec.model.recognizer import Prediction
from actrec.video.paths import find_files
from actrec.video.reader import VideoReader
from actrec.video.writer import RATE, write_video

UNSEEN = ("daria", "ira", "shahar")
FORMS = {
    "90x72.mp4": "-vf scale=90:72",
    "134x108.mp4": "-vf scale=134:108",
    "900x720.mp4": "-vf scale=900:720 -preset ultrafast",
    "anamorphic.mp4": "-vf scale=360:144",
    "10 fps.mp4": "-r 10",
    "12.5 fps.mp4": "-r 12.5",
    "15 fps.mp4": "-r 15",
    "24 fps.mp4": "-r 24",
    "29.97 fps.mp4": "-r 30000/1001",
    "50 fps.mp4": "-r 50",
    "60 fps, 360x288.mov": "-r 60 -vf scale=360:288",
    "variable rate.mkv": r"-vf select=lt(n\,15)+not(mod(n\,2)) -fps_mode vfr",
    "rotated by tag.mp4": "-vf transpose=1",
    "H.264 at CRF 28.mp4": "-crf 28",
    "HEVC, 10 bits.mkv": "-c:v libx265 -x265-params log-level=0 -pix_fmt yuv420p10le",
    "VP9.webm": "-crf 30 -b:v 0 -deadline realtime",
    "MPEG-2.mpg": "-c:v mpeg2video -q:v 4",
    "MJPEG, full range.avi": "-c:v mjpeg -q:v 4",
    "ProRes 4:2:2.mov": "-c:v prores_ks",
    "grey.mkv": "-c:v ffv1 -pix_fmt gray",
}


def tag_upright(path: Path) -> None:
    with av.open(path) as source, av.open(tagged := path.with_suffix(".mov"), "w") as target:
        stream = target.add_stream_from_template(source.streams.video[0])
        stream.set_display_rotation(90)
        for packet in filter(lambda packet: packet.size, source.demux(video=0)):
            packet.stream = stream
            target.mux(packet)
    tagged.replace(path)


def labels_of(model: actrec.Recognizer, videos: list[Path]) -> np.ndarray:
    return np.array([found.label if isinstance(found, Prediction) else None for _, found in model.predict_all(videos)])


def compare_forms(model: actrec.Recognizer, videos: list[Path], folder: Path) -> None:
    truth, plain = [video.parent.name for video in videos], labels_of(model, videos)
    print(f"{'form':24} same label  right\n{'as it is':24} {len(videos):10} {(plain == truth).sum():6}")
    for form, options in FORMS.items():
        copies = [folder / f"{video.stem} {form}" for video in videos]
        for video, copy in zip(videos, copies, strict=True):
            subprocess.run(["ffmpeg", "-v", "error", "-i", video, *options.split(), copy], check=True)
            if form.startswith("rotated"):
                tag_upright(copy)
        labels = labels_of(model, copies)
        print(f"{form:24} {(labels == plain).sum():10} {(labels == truth).sum():6}", flush=True)


def joined(videos: list[Path], gap: str, truth: list[str | None]) -> Iterator[np.ndarray]:
    """Each frame's class is added to `truth`."""
    rng = np.random.default_rng(0)
    for index in rng.permutation(len(videos)):
        frames = list(VideoReader().frames(videos[index]))
        n_still = 0 if gap == "none" else int(rng.uniform(0.5, 3) * RATE)
        noise = rng.normal(0, 3 * (gap == "noisy"), (n_still, *frames[0].shape))
        truth += [videos[index].parent.name] * len(frames) + [None] * n_still
        yield from frames
        yield from (frames[-1] * (gap != "black") + noise).clip(0, 255).astype(np.uint8)


def score_timelines(model: actrec.Recognizer, videos: list[Path], folder: Path) -> None:
    for gap in ("frozen", "noisy", "black", "none"):
        truth: list[str | None] = []
        write_video(path := folder / f"{gap}.mp4", joined(videos, gap, truth))
        segments = model.timeline(path)
        owners = np.searchsorted([segment.end for segment in segments], (np.arange(len(truth)) + 0.5) / RATE)
        right = np.mean([segments[owner].label == label for owner, label in zip(owners, truth, strict=True)])
        print(f"timeline, gaps {gap}: right for {100 * right:.1f} % of {len(truth) / RATE:.0f} s", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("root", type=Path)
    parser.add_argument("--model", type=Path)
    parser.add_argument("--cache-dir", default="cache")
    options = parser.parse_args()
    people = {video: video.name.partition("_")[0] for video in find_files(options.root.resolve())}
    train, test = ([video for video in people if (people[video] in UNSEEN) == unseen] for unseen in (False, True))
    if options.model:
        model = actrec.Recognizer.load(options.model)
    else:
        labels, groups = [video.parent.name for video in train], [people[video] for video in train]
        model = actrec.fit(train, labels, groups=groups, cache_dir=options.cache_dir)
    with tempfile.TemporaryDirectory() as folder:
        score_timelines(model, test, Path(folder))
        compare_forms(model, test, Path(folder))


if __name__ == "__main__":
    main()
