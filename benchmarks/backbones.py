"""A backbone's extraction from file to cache, beside the same network run plainly.

    python benchmarks/backbones.py DIR [--clips 15] [--features resnet50 xclip]

The plain run decodes a video, then passes all its windows through the network, eagerly and in float32, with torch's own
threads. Both have the same cores, and neither counts loading the weights.
"""

import argparse
import tempfile
import time
from pathlib import Path

import numpy as np
import torch
from hydra import compose, initialize_config_dir

from actrec.cache.batched import extract_batched
from actrec.cache.descriptors import DescriptorStore
from actrec.cache.store import Cache
from actrec.cli.config import Builder
from actrec.cli.main import CONFIG_DIR
from actrec.features.deep.backbone import Backbone
from actrec.video.file import VideoFile, find_files
from actrec.video.reader import VideoReader


def plain(backbone: Backbone, videos: list[VideoFile]) -> tuple[float, np.ndarray]:
    start, rows = time.perf_counter(), []
    for video in videos:
        pixels = np.stack([window.pixels for window in backbone.windows(VideoReader().frames(video))])
        with torch.inference_mode():
            rows.append(backbone.embed(backbone.network, torch.from_numpy(pixels)).numpy())
    return time.perf_counter() - start, np.concatenate(rows)


def ours(backbone: Backbone, videos: list[VideoFile]) -> tuple[float, np.ndarray]:
    with tempfile.TemporaryDirectory() as folder:
        store, start = DescriptorStore(Cache(Path(folder)), backbone, VideoReader()), time.perf_counter()
        extract_batched(store, videos, workers=torch.get_num_threads())
        seconds = time.perf_counter() - start
        return seconds, np.concatenate([chunk.values for video in videos for chunk in store.chunks(video)])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("root", type=Path, help="any folder of videos")
    parser.add_argument("--clips", type=int, default=15)
    parser.add_argument("--features", nargs="+", default=["resnet50", "xclip", "resnext50_imagenet", "st_resnet"])
    arguments = parser.parse_args()
    every = find_files(arguments.root)
    videos = [VideoFile(path) for path in every[:: max(len(every) // arguments.clips, 1)][: arguments.clips]]
    print("features            windows  plain s  ours s  speed-up  least cosine")
    for name in arguments.features:
        with initialize_config_dir(str(CONFIG_DIR), version_base="1.3"):
            backbone = Builder(compose("config", [f"features={name}"])).build("features").loaded()
        for route in (plain, ours):
            route(backbone, videos[:1])
        (slow, expected), (fast, found) = plain(backbone, videos), ours(backbone, videos)
        cosine = ((expected * found).sum(1) / len(backbone.channels)).min()
        print(f"{name:19} {len(found):7} {slow:8.1f} {fast:7.1f} {slow / fast:8.2f}x {cosine:13.4f}", flush=True)


if __name__ == "__main__":
    main()
