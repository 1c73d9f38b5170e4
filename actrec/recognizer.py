"""A trained model with all that it needs to label a video."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import Tensor

from actrec.atomic import atomic_path
from actrec.cache.descriptor_file import Precision
from actrec.cache.descriptors import DescriptorStore
from actrec.cache.fitted import write_tensors
from actrec.cache.store import Cache
from actrec.classifiers.base import Classifier
from actrec.classifiers.hybrid import HybridClassifier
from actrec.classifiers.svm import LinearSVM
from actrec.encoders.base import Encoder
from actrec.encoders.fisher import FisherEncoder
from actrec.errors import ActrecError, VideoError
from actrec.features.base import Features
from actrec.features.dafs import DAFS
from actrec.features.idt import IDT
from actrec.settings import describe, rebuild
from actrec.stage import fingerprint, section
from actrec.video.file import VideoFile
from actrec.video.reader import VideoReader

FORMAT_VERSION = 1
SETTINGS_FILE, WEIGHTS_FILE = "model.json", "weights.safetensors"
BLOCK_ROWS = 256

_STAGES = ("reader", "features", "encoder", "classifier")
_KINDS = (VideoReader, IDT, DAFS, FisherEncoder, LinearSVM, HybridClassifier)


class Prediction(NamedTuple):
    """If the video shows no motion there is nothing to recognise: `label` is None and `scores` is empty."""

    label: str | None
    scores: dict[str, float]


@dataclass(frozen=True, kw_only=True)
class Recognizer:
    reader: VideoReader
    features: Features
    precision: Precision
    encoder: Encoder
    classifier: Classifier
    classes: Sequence[str]

    @torch.no_grad()
    def score(self, vectors: Tensor) -> Tensor:
        """Scores (n, classes) for encoded videos (n, d), both on the CPU."""
        device = next(self.classifier.buffers()).device
        return torch.cat([self.classifier(block.to(device)).cpu() for block in vectors.split(BLOCK_ROWS)])

    def predict(self, video: str | PathLike[str]) -> Prediction:
        """Label one video. Its descriptors pass through a temporary cache, exactly as they do in training."""
        file = VideoFile(Path(video))
        with TemporaryDirectory() as folder:
            store = DescriptorStore(Cache(Path(folder)), self.features, self.reader, self.precision)
            try:
                for stride in store.missing_strides(file):
                    store.extract(file, stride)
            except VideoError as error:
                raise VideoError(f"{video}: {error}") from error
            if not store.count(file):
                return Prediction(None, {})
            scores = self.score(self.encoder(store.chunks(file))[None])[0]
        return Prediction(self.classes[int(scores.argmax())], dict(zip(self.classes, scores.tolist(), strict=True)))

    def save(self, folder: str | PathLike[str]) -> None:
        stages = {"encoder": self.encoder, "classifier": self.classifier}
        weights = {f"{name}.{key}": tensor for name, stage in stages.items() for key, tensor in stage.tensors().items()}
        settings = {
            "format_version": FORMAT_VERSION,
            "classes": list(self.classes),
            "precision": self.precision,
            **{name: describe(getattr(self, name)) for name in _STAGES},
            "weights_fingerprint": fingerprint(weights),
        }
        with atomic_path(Path(folder, SETTINGS_FILE)) as text, atomic_path(Path(folder, WEIGHTS_FILE)) as binary:
            write_tensors(weights, binary)
            text.write_text(json.dumps(settings, indent=2) + "\n")

    @classmethod
    def load(cls, folder: str | PathLike[str], *, device: str | torch.device = "cpu") -> "Recognizer":
        """Open the `model` folder of a run. It holds data only, and nothing in it is executed."""
        try:
            settings = json.loads(Path(folder, SETTINGS_FILE).read_bytes())
            if (version := settings["format_version"]) != FORMAT_VERSION:
                raise ActrecError(f"{folder} has format version {version}, which needs a newer actrec.")
            weights = load_file(Path(folder, WEIGHTS_FILE))
        except (OSError, ValueError, KeyError, SafetensorError) as error:
            raise ActrecError(
                f"{folder} is not a whole model ({error}). Expected the {SETTINGS_FILE} and {WEIGHTS_FILE} "
                "that training writes to output_dir/model."
            ) from error
        if fingerprint(weights) != settings["weights_fingerprint"]:
            raise ActrecError(
                f"{Path(folder, WEIGHTS_FILE)} does not belong to {SETTINGS_FILE}. Copy both from one run."
            )
        stages = {name: rebuild(settings[name], _KINDS) for name in _STAGES}
        for name in ("encoder", "classifier"):
            stages[name].restore(section(weights, name))
            stages[name].to(device)
        return cls(classes=settings["classes"], precision=settings["precision"], **stages)
