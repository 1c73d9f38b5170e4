"""A model's folder: its settings as JSON, and its tensors. docs/formats.md describes it."""

import json
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import Tensor

from actrec.atomic import atomic_path
from actrec.branch import Branch
from actrec.cache.fitted import write_tensors
from actrec.classifiers.base import Classifier
from actrec.classifiers.best import BestClassifier
from actrec.classifiers.hybrid import HybridClassifier
from actrec.classifiers.svm import GaussianSVM, LinearSVM
from actrec.encoders.average import Average
from actrec.encoders.fisher import FisherEncoder
from actrec.encoders.rvlad import HFV, LLC, RVLAD
from actrec.encoders.words import VLAD, SoftAssignment, VectorQuantization
from actrec.errors import ActrecError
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
from actrec.video.reader import VideoReader

FORMAT_VERSION = 1
SETTINGS_FILE, WEIGHTS_FILE = "model.json", "weights.safetensors"

_PLAIN = ("classes", "multi_label", "precision", "clip_seconds")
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


def _restored(branch: Branch, state: State, device: torch.device) -> Branch:
    branch.encoder.restore(section(state, "encoder"))
    branch.encoder.to(device)
    if isinstance(branch.features, Backbone):
        return branch._replace(features=branch.features.loaded(section(state, "features"), device=device))
    return branch


def _tensors(branches: Sequence[Branch], classifier: Classifier) -> dict[str, Tensor]:
    states: dict[str, State] = {"classifier": classifier.tensors()}
    for index, (features, encoder, _) in enumerate(branches):
        states[f"branches.{index}.encoder"] = encoder.tensors()
        if isinstance(features, Backbone):  # copied, since two branches may have read one file
            states[f"branches.{index}.features"] = {name: x.clone() for name, x in features.state.items()}
    return {f"{prefix}.{name}": tensor for prefix, state in states.items() for name, tensor in state.items()}


def write_model(folder: Path, parts: Mapping[str, Any]) -> None:
    """`parts` are the fields of a `Recognizer`."""
    weights = _tensors(parts["branches"], parts["classifier"])
    settings = {
        "format_version": FORMAT_VERSION,
        **{name: describe(parts[name]) for name in (*_PLAIN, "reader", "classifier")},
        "branches": [describe(branch._asdict()) for branch in parts["branches"]],
        "versions": [
            {"features": own.base.version, "encoder": encoder.version} for own, encoder, _ in parts["branches"]
        ],
        "weights_fingerprint": fingerprint(weights),
        "trained_on": sorted(parts["trained_on"]),
    }
    with atomic_path(folder / SETTINGS_FILE) as text, atomic_path(folder / WEIGHTS_FILE) as binary:
        write_tensors(weights, binary)
        text.write_text(json.dumps(settings, indent=2) + "\n")


def read_model(
    folder: Path, device: torch.device, transforms: Iterable[type[Transform]], features: Features | None
) -> dict[str, Any]:
    """The fields of a `Recognizer`."""
    try:
        settings = json.loads((folder / SETTINGS_FILE).read_bytes())
        if (version := settings["format_version"]) != FORMAT_VERSION:
            raise ActrecError(f"{folder} has format version {version}, which needs a newer actrec.")
        plain = {name: settings[name] for name in _PLAIN} | {"trained_on": frozenset(settings["trained_on"])}
        versions = settings["versions"]
        weights = load_file(folder / WEIGHTS_FILE)
    except (OSError, ValueError, KeyError, TypeError, SafetensorError) as error:
        raise ActrecError(
            f"{folder} is not a whole model ({error}). Expected the {SETTINGS_FILE} and {WEIGHTS_FILE} "
            "that training writes to output_dir/model."
        ) from error
    if fingerprint(weights) != settings["weights_fingerprint"]:
        raise ActrecError(f"{folder / WEIGHTS_FILE} does not belong to {SETTINGS_FILE}. Copy both from one run.")
    if features:  # then the model's own views, which may name a transform of the user's, are not needed
        for branch in settings["branches"]:
            branch["features"] = branch["features"].get("extractor", branch["features"])
    built = {name: rebuild(settings[name], (*_KINDS, *transforms)) for name in ("reader", "branches", "classifier")}
    states = zip(built["branches"], sections(weights, "branches"), strict=True)
    built["branches"] = branches = [_restored(Branch(**branch), state, device) for branch, state in states]
    for (own, encoder, _), saved in zip(branches, versions, strict=True):
        if saved["features"] > own.base.version or saved["encoder"] > encoder.version:
            raise ActrecError(f"{folder} was made with newer features or encoders, and needs a newer actrec.")
    if features:
        _check_replacement(folder, branches[0].features, features)
        branches[0] = branches[0]._replace(features=features)
    built["classifier"].restore(section(weights, "classifier"))
    built["classifier"].to(device)
    return plain | built
