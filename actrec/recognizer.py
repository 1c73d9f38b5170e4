"""A trained model with all that it needs to label a video."""

import json
from collections.abc import Iterable, Sequence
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
from actrec.classifiers.svm import GaussianSVM, LinearSVM
from actrec.encoders.base import Encoder
from actrec.encoders.fisher import FisherEncoder
from actrec.errors import ActrecError, VideoError
from actrec.features.base import Features
from actrec.features.dafs import DAFS
from actrec.features.idt import IDT
from actrec.features.idt.rows import IDTRows
from actrec.features.transforms import Transform, Zoom
from actrec.settings import describe, rebuild
from actrec.stage import fingerprint, section
from actrec.video.file import VideoFile
from actrec.video.reader import VideoReader

FORMAT_VERSION = 1
SETTINGS_FILE, WEIGHTS_FILE = "model.json", "weights.safetensors"
BLOCK_ROWS = 256

_STAGES = ("reader", "features", "encoder", "classifier")
_KINDS = (VideoReader, IDT, IDTRows, DAFS, Zoom, FisherEncoder, LinearSVM, GaussianSVM, HybridClassifier)


def _sizes(features: Features) -> str:
    return ", ".join(f"{channel.name} {channel.size}" for channel in features.base.channels)


class Prediction(NamedTuple):
    """`labels` is the best class and, from a multi-label model, any others that it finds present, best first.

    If the video shows no motion there is nothing to recognise, and both are empty.
    """

    labels: tuple[str, ...]
    scores: dict[str, float]

    @property
    def label(self) -> str | None:
        return self.labels[0] if self.labels else None


@dataclass(frozen=True, kw_only=True)
class Recognizer:
    """`trained_on` identifies the videos that any stage was fitted on, for transfer to check."""

    reader: VideoReader
    features: Features
    precision: Precision
    encoder: Encoder
    classifier: Classifier
    classes: Sequence[str]
    multi_label: bool = False
    trained_on: frozenset[str] = frozenset()

    def _decide(self, row: list[float]) -> Prediction:
        scores = dict(zip(self.classes, row, strict=True))
        best, *rest = sorted(scores, key=lambda name: -scores[name])
        others = [name for name in rest if self.multi_label and scores[name] > self.classifier.threshold]
        return Prediction((best, *others), scores)

    @torch.no_grad()
    def classify(self, vectors: Tensor) -> list[Prediction]:
        """Label encoded videos (n, d)."""
        device = next(self.classifier.buffers()).device
        blocks = (self.classifier(block.to(device)).tolist() for block in vectors.split(BLOCK_ROWS))
        return [self._decide(row) for block in blocks for row in block]

    def predict(
        self, video: str | PathLike[str], *, frames: range | None = None, boxes: str | PathLike[str] | None = None
    ) -> Prediction:
        """Label one video, or some of its `frames`, counted from 0. `boxes` is a .bb file of where the people are.

        The descriptors pass through a temporary cache, exactly as they do in training.
        """
        file = VideoFile(Path(video), span=frames, boxes=Path(boxes) if boxes else None)
        with TemporaryDirectory() as folder:
            store = DescriptorStore(Cache(Path(folder)), self.features, self.reader, self.precision)
            try:
                self.features.base.inspect(file)
                store.complete(file)
            except VideoError as error:
                raise VideoError(f"{video}: {error}") from error
            if not store.count(file):
                return Prediction((), {})
            return self.classify(self.encoder(store.chunks(file))[None])[0]

    def save(self, folder: str | PathLike[str]) -> None:
        stages = {"encoder": self.encoder, "classifier": self.classifier}
        weights = {f"{name}.{key}": tensor for name, stage in stages.items() for key, tensor in stage.tensors().items()}
        settings = {
            "format_version": FORMAT_VERSION,
            "classes": list(self.classes),
            "multi_label": self.multi_label,
            "precision": self.precision,
            **{name: describe(getattr(self, name)) for name in _STAGES},
            "weights_fingerprint": fingerprint(weights),
            "trained_on": sorted(self.trained_on),
        }
        with atomic_path(Path(folder, SETTINGS_FILE)) as text, atomic_path(Path(folder, WEIGHTS_FILE)) as binary:
            write_tensors(weights, binary)
            text.write_text(json.dumps(settings, indent=2) + "\n")

    @classmethod
    def load(
        cls,
        folder: str | PathLike[str],
        *,
        device: str | torch.device = "cpu",
        transforms: Iterable[type[Transform]] = (),
        features: Features | None = None,
    ) -> "Recognizer":
        """Open the `model` folder of a run. It holds data only, and nothing in it is executed.

        A model that uses `transforms` of your own needs their classes. `features` replace the model's.
        """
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
        if features:
            base = rebuild(settings["features"].get("extractor", settings["features"]), _KINDS)
            if base.channels != features.base.channels:
                raise ActrecError(f"{folder} encodes {_sizes(base)}, but these features give {_sizes(features)}.")
            settings["features"] = features
        stages = {name: rebuild(settings[name], (*_KINDS, *transforms)) for name in _STAGES}
        for name in ("encoder", "classifier"):
            stages[name].restore(section(weights, name))
            stages[name].to(device)
        plain = {name: settings[name] for name in ("classes", "multi_label", "precision")}
        return cls(trained_on=frozenset(settings["trained_on"]), **plain, **stages)
