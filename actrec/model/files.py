"""A model's folder: its settings as JSON, and its tensors. docs/formats.md describes it."""

import json
import logging
from collections.abc import Mapping, Sequence
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import Annotated, Any

import torch
from pydantic import BaseModel, Field, PositiveFloat, PositiveInt, ValidationError
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import Tensor

from actrec.cache.fitted import write_tensors
from actrec.cache.row_format import Precision
from actrec.classifiers.best import BestClassifier
from actrec.classifiers.estimator import Estimator
from actrec.classifiers.familiarity import Familiarity
from actrec.classifiers.guided import GuidedSVM
from actrec.classifiers.hybrid import HybridClassifier
from actrec.classifiers.svm import GaussianSVM, LinearSVM
from actrec.core.atomic import atomic_path
from actrec.core.errors import ActrecError
from actrec.core.ownership import MODEL_FILES, is_model, read_json, record_of
from actrec.core.settings import describe, faults_of, rebuild
from actrec.core.stage import Stage, State, fingerprint, section, sections, tensors_of
from actrec.core.user_code import is_users
from actrec.encoders.average import Average
from actrec.encoders.fisher import FisherEncoder
from actrec.encoders.rvlad import HFV, LLC, RVLAD
from actrec.encoders.words import VLAD, SoftAssignment, VectorQuantization
from actrec.features.base import Features
from actrec.features.dafs import DAFS
from actrec.features.deep.backbone import Backbone
from actrec.features.deep.image import TimmModel
from actrec.features.deep.kinetics import KineticsModel
from actrec.features.deep.resnext import ResNeXt3D
from actrec.features.deep.siglip import SigLIP
from actrec.features.deep.stresnet import STResNet
from actrec.features.deep.tunable import Tuning
from actrec.features.deep.vjepa import VJEPA2
from actrec.features.deep.xclip import XCLIP
from actrec.features.idt import IDT
from actrec.features.idt.rows import IDTRows
from actrec.features.npy import NpyFeatures
from actrec.features.transforms import Transform, Zoom
from actrec.model.branch import Branch
from actrec.model.places import Places
from actrec.model.timelines import Temporal
from actrec.temporal.cells import CellReduction
from actrec.temporal.model import TemporalModel
from actrec.video.reader import VideoReader
from actrec.video.regions import regions_of

log = logging.getLogger(__name__)

FORMAT_VERSION = 2
SETTINGS_FILE, WEIGHTS_FILE = MODEL_FILES

Trusted = type | str | ModuleType

_PLAIN = ("classes", "multi_label", "precision", "clip_seconds", "largest_side", "knows_stillness")
_TEMPORAL = ("reduction", "model")
_KINDS = (
    *(VideoReader, IDT, IDTRows, NpyFeatures, DAFS, Zoom),
    *(ResNeXt3D, STResNet, Tuning, XCLIP, SigLIP, VJEPA2, KineticsModel, TimmModel),
    *(FisherEncoder, Average, VectorQuantization, SoftAssignment, VLAD, LLC, RVLAD, HFV),
    *(LinearSVM, GaussianSVM, GuidedSVM, HybridClassifier, BestClassifier, Estimator, CellReduction, TemporalModel),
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


def _tensors(branches: Sequence[Branch], modules: Mapping[str, torch.nn.Module | None]) -> dict[str, Tensor]:
    states: dict[str, State] = {name: tensors_of(each) for name, each in modules.items() if each is not None}
    for index, (features, encoder, _) in enumerate(branches):
        states[f"branches.{index}.encoder"] = encoder.tensors()
        if isinstance(features, Backbone):  # copied, since two branches may have read one file
            states[f"branches.{index}.features"] = {name: x.clone() for name, x in features.state.items()}
    return {f"{prefix}.{name}": tensor for prefix, state in states.items() for name, tensor in state.items()}


class _Versions(BaseModel):
    features: int
    encoder: int
    transforms: list[int | str] | None = None


class _Branch(BaseModel):
    features: dict[str, Any]
    encoder: dict[str, Any]
    weight: PositiveFloat


class _Settings(BaseModel):
    """What model.json must hold."""

    classes: Annotated[list[str], Field(min_length=1)]
    multi_label: bool
    precision: Precision
    clip_seconds: float
    largest_side: PositiveInt | None = None
    knows_stillness: bool = False
    temporal: dict[str, Any] | None = None
    regions: list[str] = []
    regions_of_shape: tuple[int, int] | None = None
    reader: dict[str, Any]
    classifier: dict[str, Any]
    branches: Annotated[list[_Branch], Field(min_length=1)]
    versions: list[_Versions]
    weights_fingerprint: str
    trained_on: list[str]


def _versions(branch: Branch) -> _Versions:
    transforms = [each.transform.version for each in branch.features.versions if each.transform]
    return _Versions(features=branch.features.base.version, encoder=branch.encoder.version, transforms=transforms)


def _fingerprint_in(folder: Path) -> str | None:
    return read_json(folder / SETTINGS_FILE)["weights_fingerprint"] if is_model(folder) else None


def model_folder(place: Path) -> Path:
    """From a model's folder, its model.json, or its run's folder."""
    if place.name == SETTINGS_FILE:
        return place.parent
    if not (place / SETTINGS_FILE).exists() and (place / "model").is_dir():
        return place / "model"
    if _fingerprint_in(place / "model") not in (None, _fingerprint_in(place)):
        raise ActrecError(f"{place} holds two models. Name {place / 'model'} or {place / SETTINGS_FILE}.")
    return place


def _check_room(folder: Path, own_fingerprint: str) -> None:
    """A saved model may replace another, but not one that a run's scores describe, and nothing else."""
    if not is_model(folder) and (foreign := [name for name in MODEL_FILES if (folder / name).exists()]):
        raise ActrecError(f"{folder / foreign[0]} is not a part of an actrec model. Save to another folder.")
    for run, model in ((folder, folder / "model"), (folder.parent, folder)):
        is_runs = model.name == "model" and (record := record_of(run)) and f"model/{SETTINGS_FILE}" in record.files
        if is_runs and _fingerprint_in(model) != own_fingerprint:
            raise ActrecError(f"{run} holds a run's results and their model. Save this one to another folder.")


def write_model(folder: Path, parts: Mapping[str, Any]) -> None:
    """Write a model's folder. `parts` are the fields of a `Recognizer`."""
    temporal, modules = parts["temporal"], {name: parts[name] for name in ("classifier", "familiarity")}
    modules |= {f"temporal.{name}": getattr(temporal, name, None) for name in (*_TEMPORAL, "familiarity")}
    weights, (regions, shape) = _tensors(parts["branches"], modules), parts["places"]
    settings = {
        "format_version": FORMAT_VERSION,
        **{name: describe(parts[name]) for name in (*_PLAIN, "reader", "classifier")},
        "temporal": temporal and {name: describe(getattr(temporal, name)) for name in _TEMPORAL},
        "regions": list(map(str, regions)),
        "regions_of_shape": shape,
        "branches": [describe(branch._asdict()) for branch in parts["branches"]],
        "versions": [_versions(branch).model_dump() for branch in parts["branches"]],
        "weights_fingerprint": fingerprint(weights),
        "trained_on": sorted(parts["trained_on"]),
    }
    _check_room(folder, settings["weights_fingerprint"])
    with atomic_path(folder / SETTINGS_FILE) as text, atomic_path(folder / WEIGHTS_FILE) as binary:
        write_tensors(weights, binary)
        text.write_text(json.dumps(settings, indent=2) + "\n")


def _check_versions(folder: Path, branch: Branch, saved: _Versions) -> None:
    """A stage of another version gives other numbers than the classifier was fitted on."""
    now = _versions(branch)
    for name, then, current in (("features", saved.features, now.features), ("encoder", saved.encoder, now.encoder)):
        if then != current:
            advice = "It needs a newer actrec" if then > current else "Train it again, or use the code that made it"
            raise ActrecError(f"{folder} was made with version {then} of its {name}, and this is {current}. {advice}.")
    if now.transforms and saved.transforms not in (None, now.transforms):
        log.warning("A transform has been edited since %s was trained. If it acts differently, train again.", folder)


def _trusted(trust: Sequence[Trusted]) -> tuple[list[type], list[str]]:
    """The classes that the user allows, and their names and their modules'. A model itself never causes an import."""
    kinds, names = [each for each in trust if isinstance(each, type)], []
    for each in trust:
        if isinstance(each, type):
            names.append(f"{each.__module__}.{each.__qualname__}")
            continue
        try:
            names.append((module := import_module(each) if isinstance(each, str) else each).__name__)
        except ImportError as error:
            raise ActrecError(f"Cannot import {each} ({error}). Put it in this folder, or on PYTHONPATH.") from error
        kinds += [value for value in vars(module).values() if isinstance(value, type) and is_users(value)]
    return [kind for kind in kinds if issubclass(kind, Features | Stage | Transform)], names


def _built(
    folder: Path, settings: _Settings, weights: State, trust: Sequence[Trusted], device: torch.device
) -> dict[str, Any]:
    """The reader, the branches, the classifier and any temporal part."""
    kinds, names = _trusted(trust)
    built = rebuild(settings.model_dump(include={"reader", "branches", "classifier", "temporal"}), (*_KINDS, *kinds))
    for each in (built["classifier"], *getattr(built["classifier"], "candidates", {}).values()):
        if isinstance(each, Estimator) and not each.is_trusted(names):
            module = each.estimator.rpartition(".")[0]
            raise ActrecError(
                f"This model holds a pickled {each.estimator}, and opening a pickle can run any code. If you trust "
                f"whoever made the model, give --trust {module}, or load it with trust=['{module}']."
            )
    if not isinstance(built["reader"], VideoReader):
        raise TypeError("the reader is no VideoReader")
    states = zip(built["branches"], sections(weights, "branches"), strict=True)
    built["branches"] = branches = [_restored(Branch(**branch), state, device) for branch, state in states]
    for branch, saved in zip(branches, settings.versions, strict=True):
        _check_versions(folder, branch, saved)
    built["classifier"].restore(section(weights, "classifier"))
    built["familiarity"] = Familiarity.restored(section(weights, "familiarity"))
    built["places"] = Places(regions_of(settings.regions), settings.regions_of_shape)
    if built["temporal"]:
        for name, stage in built["temporal"].items():
            stage.restore(section(weights, f"temporal.{name}"))
        stages = {name: stage.to(device) for name, stage in built["temporal"].items()}
        built["temporal"] = Temporal(
            **stages, familiarity=Familiarity.restored(section(weights, "temporal.familiarity"))
        )
        n_classes = int(built["temporal"].model.n_classes)
        built["classifier"].to(device)
    else:
        zero = torch.cat([branch.encoder([]) for branch in branches])
        n_classes = built["classifier"].to(device).scores(zero[None]).shape[1]
    if n_classes != len(set(settings.classes)) or n_classes != len(settings.classes):
        raise ValueError(f"its weights are for {n_classes} different classes")
    return built


def read_model(
    folder: Path, device: torch.device, trust: Sequence[Trusted], features: Features | None
) -> dict[str, Any]:
    """The fields of a `Recognizer`."""
    try:
        found = json.loads((folder / SETTINGS_FILE).read_bytes())
        if (version := found["format_version"]) not in range(1, FORMAT_VERSION + 1):
            raise ActrecError(f"{folder} has format version {version}, which needs a newer actrec.")
        weights = load_file(folder / WEIGHTS_FILE)
    except (OSError, ValueError, KeyError, TypeError, SafetensorError) as error:
        raise ActrecError(
            f"{folder} is not a whole model ({error}). Expected the {SETTINGS_FILE} and {WEIGHTS_FILE} "
            "that training writes to output_dir/model."
        ) from error
    try:
        settings = _Settings(**found)
        if fingerprint(weights) != settings.weights_fingerprint:
            raise ActrecError(f"{folder / WEIGHTS_FILE} does not belong to {SETTINGS_FILE}. Copy both from one run.")
        for branch in settings.branches if features else ():  # its own views may name a transform of the user's
            branch.features = branch.features.get("extractor", branch.features)
        built = _built(folder, settings, weights, trust, device)
    except torch.OutOfMemoryError:
        raise
    except (AttributeError, LookupError, RuntimeError, TypeError, ValueError) as error:
        cause = "; ".join(faults_of(error))[:300] if isinstance(error, ValidationError) else repr(error)
        raise ActrecError(
            f"{folder / SETTINGS_FILE} does not describe the weights beside it ({cause}). If it was edited, undo that: "
            "only the classes' names may be changed."
        ) from error
    if features:
        _check_replacement(folder, built["branches"][0].features, features)
        built["branches"][0] = built["branches"][0]._replace(features=features)
    return built | settings.model_dump(include=set(_PLAIN)) | {"trained_on": frozenset(settings.trained_on)}
