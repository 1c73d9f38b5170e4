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
from actrec.branch import Branch, fused
from actrec.cache.batched import extract_batched
from actrec.cache.descriptor_file import Precision
from actrec.cache.descriptors import DescriptorStore
from actrec.cache.fitted import write_tensors
from actrec.cache.store import Cache
from actrec.classifiers.base import Classifier
from actrec.classifiers.best import BestClassifier
from actrec.classifiers.hybrid import HybridClassifier
from actrec.classifiers.svm import GaussianSVM, LinearSVM
from actrec.encoders.average import Average
from actrec.encoders.fisher import FisherEncoder
from actrec.encoders.rvlad import HFV, LLC, RVLAD
from actrec.encoders.words import VLAD, SoftAssignment, VectorQuantization
from actrec.errors import ActrecError, VideoError
from actrec.features.base import Features
from actrec.features.dafs import DAFS
from actrec.features.deep.backbone import Backbone
from actrec.features.deep.image import TimmModel
from actrec.features.deep.kinetics import KineticsModel
from actrec.features.deep.resnext import ResNeXt3D
from actrec.features.deep.stresnet import STResNet
from actrec.features.deep.tunable import Tuning
from actrec.features.deep.xclip import XCLIP
from actrec.features.idt import IDT
from actrec.features.idt.rows import IDTRows
from actrec.features.transforms import Transform, Zoom
from actrec.settings import describe, rebuild
from actrec.stage import State, fingerprint, section, sections
from actrec.task import Task
from actrec.video.file import VideoFile
from actrec.video.reader import VideoReader

FORMAT_VERSION = 1
SETTINGS_FILE, WEIGHTS_FILE = "model.json", "weights.safetensors"

_KINDS = (
    *(VideoReader, IDT, IDTRows, DAFS, Zoom, ResNeXt3D, STResNet, Tuning, XCLIP, KineticsModel, TimmModel),
    *(FisherEncoder, Average, VectorQuantization, SoftAssignment, VLAD, LLC, RVLAD, HFV),
    *(LinearSVM, GaussianSVM, HybridClassifier, BestClassifier),
)


def _sizes(features: Features) -> str:
    return ", ".join(f"{channel.name} {channel.size}" for channel in features.base.channels)


def _check_replacement(folder: object, own: Features, other: Features) -> None:
    """Trajectories of any make can share an encoder, but a network's descriptors mean nothing to another's."""
    if own.base.channels != other.base.channels:
        raise ActrecError(f"{folder} encodes {_sizes(own)}, but these features give {_sizes(other)}.")
    if isinstance(own, Backbone) and isinstance(other, Backbone) and fingerprint(own.state) != fingerprint(other.state):
        raise ActrecError(f"{folder} was made with a backbone that has other weights than these features.")


def _extract(store: DescriptorStore, file: VideoFile) -> None:
    if not isinstance(store.features, Backbone):
        store.complete(file)
    elif causes := extract_batched(store, [file], workers=torch.get_num_threads()):
        raise VideoError(causes[file.digest])


def _restored(branch: Branch, state: State, device: str | torch.device) -> Branch:
    branch.encoder.restore(section(state, "encoder"))
    branch.encoder.to(device)
    if isinstance(branch.features, Backbone):
        return branch._replace(features=branch.features.loaded(section(state, "features"), device=device))
    return branch


class Prediction(NamedTuple):
    """`labels` is the best class and, from a multi-label model, any others that it finds present, best first.

    If the video gives no descriptors, as a still one gives no trajectories, both are empty.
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
    branches: Sequence[Branch]
    precision: Precision
    classifier: Classifier
    classes: Sequence[str]
    multi_label: bool = False
    trained_on: frozenset[str] = frozenset()

    def classify(self, vectors: Tensor) -> list[Prediction]:
        """Label encoded videos (n, d)."""
        task, threshold = Task(classes=self.classes, multi_label=self.multi_label), self.classifier.threshold
        rows = self.classifier.scores(vectors).tolist()
        return [Prediction(task.predicted(row, threshold), dict(zip(self.classes, row, strict=True))) for row in rows]

    def predict(
        self, video: str | PathLike[str], *, frames: range | None = None, boxes: str | PathLike[str] | None = None
    ) -> Prediction:
        """Label one video, or some of its `frames`, counted from 0. `boxes` is a .bb file of where the people are.

        The descriptors pass through a temporary cache, exactly as they do in training.
        """
        file = VideoFile(Path(video), span=frames, boxes=Path(boxes) if boxes else None)
        with TemporaryDirectory() as folder:
            cache = Cache(Path(folder))
            stores = [DescriptorStore(cache, features, self.reader, self.precision) for features, *_ in self.branches]
            try:
                stores[0].features.base.inspect(file)
                for store in stores:
                    _extract(store, file)
            except VideoError as error:
                raise VideoError(f"{video}: {error}") from error
            if not any(store.count(file) for store in stores):
                return Prediction((), {})
            vectors = [branch.encoder(store.chunks(file)) for branch, store in zip(self.branches, stores, strict=True)]
        return self.classify(fused(vectors, [branch.weight for branch in self.branches])[None])[0]

    def _tensors(self) -> dict[str, Tensor]:
        states: dict[str, State] = {"classifier": self.classifier.tensors()}
        for index, (features, encoder, _) in enumerate(self.branches):
            states[f"branches.{index}.encoder"] = encoder.tensors()
            if isinstance(features, Backbone):  # copied, since two branches may have read one file
                states[f"branches.{index}.features"] = {name: x.clone() for name, x in features.state.items()}
        return {f"{prefix}.{name}": tensor for prefix, state in states.items() for name, tensor in state.items()}

    def save(self, folder: str | PathLike[str]) -> None:
        weights = self._tensors()
        settings = {
            "format_version": FORMAT_VERSION,
            "classes": list(self.classes),
            "multi_label": self.multi_label,
            "precision": self.precision,
            "reader": describe(self.reader),
            "branches": [describe(branch._asdict()) for branch in self.branches],
            "classifier": describe(self.classifier),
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

        A model that uses `transforms` of your own needs their classes. `features` replace the first branch's.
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
        if features:  # then the model's own views, which may name a transform of the user's, are not needed
            for branch in settings["branches"]:
                branch["features"] = branch["features"].get("extractor", branch["features"])
        built = {name: rebuild(settings[name], (*_KINDS, *transforms)) for name in ("reader", "branches", "classifier")}
        states = zip(built.pop("branches"), sections(weights, "branches"), strict=True)
        branches = [_restored(Branch(**branch), state, device) for branch, state in states]
        if features:
            _check_replacement(folder, branches[0].features, features)
            branches[0] = branches[0]._replace(features=features)
        built["classifier"].restore(section(weights, "classifier"))
        built["classifier"].to(device)
        plain = {name: settings[name] for name in ("classes", "multi_label", "precision")}
        return cls(branches=branches, trained_on=frozenset(settings["trained_on"]), **plain, **built)
