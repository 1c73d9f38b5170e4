"""Makes the files in this folder. Run it with release 0.1.0 (commit 7041daf) first on PYTHONPATH, and never again.

The videos are kept too, since cache keys follow their bytes, and another build of FFmpeg would draw other bytes.
"""

import json
import os
import shutil
from pathlib import Path
from tempfile import TemporaryDirectory

import av
import numpy as np
import torch
from transformers import XCLIPConfig, XCLIPModel

from actrec import Recognizer
from tests.runs import call
from tests.videos import MOVES, moving_patch, write_video

SHAPE = (48, 64)
IDT = ["features=idt", "encoder.n_components=2"]
WORDS = ["features=idt", "encoder.n_words=3"]
NETWORK = ["classifier.width=8", "trainer.max_epochs=30", "trainer.precision=32-true", "classifier.learning_rate=0.02"]
ZOOM = "features.transforms=[{_target_: actrec.features.transforms.Zoom, factor: 1.1}]"
TABLE = ["dataset=table", "dataset.root=videos/segments.csv"]

# The runs whose cache and results are kept as well.
KEPT = {
    "fisher_svm": [*IDT, "classifier=svm"],
    "segments": [*TABLE, "features=idt", "encoder=average", "classifier=svm"],
}
MODELS = {
    "dafs_hybrid_pca_bag": ["encoder.n_components=2", "features.mirror=true", ZOOM, *NETWORK, "classifier.n_models=2"],
    "pyramid_gaussian": [*IDT, "encoder.pyramid=true", "encoder.spatial=true", "encoder.pca_fraction=0.1",
                         "classifier=svm_gaussian"],
    "vlad_hybrid": [*WORDS, "encoder=vlad", "classifier=hybrid", *NETWORK],
    "vq_tuned": [*WORDS, "encoder=vq", "classifier=svm_tuned"],
    "soft_svm": [*WORDS, "encoder=soft", "classifier=svm"],
    "llc_svm": [*WORDS, "encoder=llc", "classifier=svm"],
    "rvlad_svm": [*WORDS, "encoder=rvlad", "classifier=svm"],
    "hfv_svm": [*WORDS, "encoder=hfv", "classifier=svm"],
    "fusion_best": ["experiment=fusion", *IDT, "encoder.pca_fraction=0.1", "fuse.backbone.features.weights=xclip",
                    "fuse.backbone.features.dtype=float32", "classifier.candidates.hybrid_pca.width=8"],
}  # fmt: skip


def film(move, seed):
    return moving_patch(np.multiply(move, 0.6), seed=seed, n_frames=18, shape=SHAPE)


def write_with_b_frames(path, frames):
    with av.open(str(path), "w") as container:
        options = {"g": "12", "bf": "2"}
        stream = container.add_stream("libx264", rate=25, width=SHAPE[1], height=SHAPE[0], options=options)
        for frame in frames:
            container.mux(stream.encode(av.VideoFrame.from_ndarray(frame, format="rgb24")))
        container.mux(stream.encode())


def draw_videos():
    for side, seeds in (("train", range(3)), ("test", range(3, 4))):
        for offset, (name, move) in enumerate(MOVES.items()):
            for seed in seeds:
                write_video(Path(f"videos/clips/{side}/{name}/{seed}.mp4"), film(move, 10 * offset + seed))
    rows = ["path,label,start,end,split"]
    for number, name in enumerate(["plain.mp4", "other.mp4", "b_frames.avi"]):
        frames = [frame for index, move in enumerate(MOVES.values()) for frame in film(move, 50 + 3 * number + index)]
        write_with_b_frames(Path("videos", name), frames)
        for index, labels in enumerate(["left;across", "right;across", "down"]):
            side = "test" if name.endswith("avi") else "train"
            rows.append(f"{name},{labels},{0.72 * index:.2f},{0.72 * (index + 1):.2f},{side}")
    Path("videos/segments.csv").write_text("\n".join(rows) + "\n")


def write_xclip():
    torch.manual_seed(0)
    small = {"hidden_size": 8, "intermediate_size": 8, "num_hidden_layers": 1, "num_attention_heads": 2}
    across = {"mit_hidden_size": 8, "mit_intermediate_size": 8, "mit_num_attention_heads": 2}
    vision = {**small, **across, "image_size": 16, "patch_size": 8, "num_frames": 4}
    config = XCLIPConfig(text_config=small, vision_config=vision, projection_dim=8, prompt_layers=1)
    XCLIPModel(config).save_pretrained("xclip")


def train(name, settings, cache):
    data = [] if settings[0] == TABLE[0] else ["dataset=folder", "dataset.root=videos/clips"]
    call("train", *data, *settings, "workers=1", "logger.mode=disabled", f"cache_dir={cache}", f"output_dir={name}")


def make(here):
    draw_videos()
    write_xclip()
    for name, settings in KEPT.items():
        train(f"runs/{name}", settings, "cache")
    for name, settings in MODELS.items():
        train(name, settings, "spare")
        shutil.move(f"{name}/model", f"models/{name}")
    answers = {}
    for folder in sorted([*Path("models").iterdir(), *Path("runs").iterdir()]):
        model = Recognizer.load(folder)
        videos = sorted(Path("videos/clips/test").glob("*/*"))
        answers[folder.as_posix()] = {video.as_posix(): model.predict(video).scores for video in videos}
    Path("answers.json").write_text(json.dumps(answers, indent=1) + "\n")
    for path in (*Path("runs").glob("*/*.csv"), *Path("runs").glob("*/*.html"), *Path("runs").glob("*/*.json")):
        path.write_bytes(path.read_bytes().replace(f"{Path.cwd()}/".encode(), b""))
    shutil.rmtree("cache/v1/partial")
    for name in ("videos", "models", "runs", "cache"):
        shutil.copytree(name, here / name)
    shutil.copy("answers.json", here)


if __name__ == "__main__":
    target = Path(__file__).resolve().parent
    with TemporaryDirectory() as scratch:
        os.chdir(scratch)
        make(target)
