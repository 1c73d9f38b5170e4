"""A backbone's extraction from file to cache, beside the same network run plainly.

The plain run decodes a video, then passes all its windows through the network, eagerly and in float32, with torch's own
threads. Both have the same cores, and neither counts loading the weights.
"""

import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
import torch
from hydra import compose, initialize_config_dir
from material import Material
from timing import Row, alike, race

from actrec.cache.descriptors import DescriptorStore
from actrec.cache.store import Cache
from actrec.cli.config import Builder
from actrec.cli.main import CONFIG_DIR
from actrec.extraction.batched import extract_batched
from actrec.features.deep.backbone import Backbone
from actrec.video.file import VideoFile
from actrec.video.reader import VideoReader

N_CLIPS = {"resnet50": 12, "xclip": 8, "resnext50_imagenet": 8, "st_resnet": 4}


def plain(backbone: Backbone, videos: list[VideoFile]) -> np.ndarray:
    rows = []
    for video in videos:
        pixels = np.stack([window.pixels for window in backbone.windows(VideoReader().frames(video))])
        with torch.inference_mode():
            rows.append(backbone.embed(backbone.network, torch.from_numpy(pixels)).numpy())
    return np.concatenate(rows)


def ours(backbone: Backbone, videos: list[VideoFile]) -> np.ndarray:
    with tempfile.TemporaryDirectory() as folder:
        store = DescriptorStore(Cache(Path(folder)), backbone, VideoReader())
        extract_batched(store, videos, workers=torch.get_num_threads())
        return np.concatenate([chunk.values for video in videos for chunk in store.chunks(video)])


def backbones(material: Material) -> Iterator[Row]:
    for name, count in N_CLIPS.items():
        with initialize_config_dir(str(CONFIG_DIR), version_base="1.3"):
            backbone = Builder(compose("config", [f"features={name}"])).build("features").loaded()
        videos: list[VideoFile] = [*material.spread(count)]
        for route in (ours, plain):
            route(backbone, [VideoFile(videos[0].path, span=range(8))])
        fast, slow = race(partial(ours, backbone, videos), partial(plain, backbone, videos), rounds=1)
        work, target = f"{name}, {len(fast.output)} windows", 2 if backbone.in_bfloat16 else None
        yield Row(work, "eager float32", fast.seconds, slow.seconds, target, *alike(fast.output, slow.output))
