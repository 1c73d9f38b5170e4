"""How fast cached trajectories reach a GPU and become Fisher vectors, with the default features and encoder.

    python benchmarks/feeding.py UCF [--device cuda] [--videos 2000] [--workers 8]

UCF is UCF-101 as published, or a part of it. Its clips are listed again and again, up to so many videos, so their
files are read from the system's memory. Mirrored trajectories count, as they do in encoding.
"""

import argparse
import shutil
import tempfile
from functools import partial
from pathlib import Path

import torch
from timing import alike, race

import actrec
from actrec.cache.batches import StoredVideos
from actrec.core.hardware import available_cores
from actrec.datasets.ucf101 import UCF101
from actrec.lightning import DescriptorDataModule
from actrec.nn import FisherVector
from actrec.training.vectors import encode

CHECKED_VIDEOS = 8


def through_the_data_module(data: DescriptorDataModule, layer: FisherVector, device: torch.device) -> torch.Tensor:
    """As a Trainer moves the batches. Starting the loader's workers counts."""
    loader = data.predict_dataloader()
    loader.pin_memory = device.type == "cuda"
    with torch.no_grad():
        kept = [layer(*data.transfer_batch_to_device(batch, device, 0)[:3]) for batch in loader]
    return torch.cat(kept)[:CHECKED_VIDEOS].cpu()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("root", type=Path, metavar="UCF")
    parser.add_argument("--device", type=torch.device, default="cuda")
    parser.add_argument("--videos", type=int, default=2000)
    parser.add_argument("--workers", type=int, nargs="+", default=[8], help="of the DataModule")
    parser.add_argument("--cache-dir", type=Path, help="its vectors are removed")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        cache_dir = options.cache_dir or Path(folder)
        data = actrec.descriptor_data(UCF101(root=options.root), cache_dir=cache_dir, device=str(options.device))
        stored, encoder = data.videos, data.encoder
        assert isinstance(stored, StoredVideos)
        assert encoder is not None
        store, layer = stored.store, FisherVector.from_encoder(encoder)  # type: ignore[arg-type]
        videos = [stored.videos[index % len(stored)] for index in range(options.videos)]

        def as_in_a_run() -> torch.Tensor:
            shutil.rmtree(store.cache.path("vectors", "any").parents[1], ignore_errors=True)
            return encode(encoder, store, videos, workers=available_cores())[:CHECKED_VIDEOS]

        routes = {"as in a run, which also caches each vector": as_in_a_run}
        for workers in options.workers:
            settings = {"max_scored_rows": 2**62, "num_workers": workers}
            every = DescriptorDataModule(StoredVideos(store, videos), torch.zeros(len(videos)), **settings)
            routes[f"through the DataModule, {workers} workers"] = partial(
                through_the_data_module, every, layer, options.device
            )
        timed, n_rows = race(*routes.values()), sum(map(store.count, videos))
        expected = torch.stack([encoder.cpu()(store.chunks(video)) for video in videos[:CHECKED_VIDEOS]])
    print(f"{n_rows:,} trajectories of {len(videos)} videos")
    for name, (seconds, found) in zip(routes, timed, strict=True):
        print(f"{name}: {n_rows / seconds / 1e6:.1f} million a second; to the CPU's, {alike(found, expected)[0]}")


if __name__ == "__main__":
    main()
