"""A model from the classes' names alone, with no training video."""

from collections import Counter
from collections.abc import Sequence

import torch

from actrec.classifiers.calibration import Calibration
from actrec.classifiers.guided import GuidedSVM
from actrec.core.errors import ActrecError
from actrec.core.hardware import choose_device
from actrec.datasets.descriptions import Descriptions, check_described, read_descriptions
from actrec.encoders.average import Average
from actrec.features.deep.prompts import class_vectors, sentences_for
from actrec.features.deep.siglip import SigLIP
from actrec.features.deep.transformer import VideoAndText
from actrec.features.deep.xclip import XCLIP
from actrec.model.branch import Branch, fused
from actrec.model.recognizer import Recognizer, checked_workers
from actrec.video.reader import VideoReader

BACKBONES: Sequence[VideoAndText] = (XCLIP(), SigLIP())
LOGIT_SCALE = 100  # about what both were trained with
CLIP_SECONDS = 2


def _checked(classes: Sequence[str]) -> list[str]:
    if isinstance(classes, str) or not all(isinstance(name, str) and name.strip() for name in classes):
        raise ActrecError(f"Expected a list of names, none of them empty, not {classes!r}.")
    if len(classes) < 2:
        raise ActrecError("Name or describe at least two classes: the model only compares them.")
    if repeated := [name for name, count in Counter(classes).items() if count > 1]:
        raise ActrecError(f"The class {repeated[0]} is given twice.")
    return list(classes)


def from_names(
    classes: Sequence[str] = (),
    descriptions: Descriptions | None = None,
    *,
    features: Sequence[VideoAndText] | None = None,
    device: str | torch.device = "cpu",
    workers: int | None = None,
) -> Recognizer:
    """A model that gives a video the class whose name suits it best. By default X-CLIP and SigLIP 2 judge that.

    `descriptions` give sentences in place of some names: a dict, or a file with lines `class: sentence`. With no
    `classes`, they name them too.
    """
    sentences = read_descriptions(descriptions) if descriptions else {}
    names, place, n_workers = _checked(classes or list(sentences)), choose_device(device), checked_workers(workers)
    check_described(sentences, names)
    if not all(isinstance(each, VideoAndText) and each.reads_text for each in features or BACKBONES):
        raise ActrecError("Names need XCLIP or SigLIP features without cells, and their weights' tokenizer.json.")
    backbones, branches = [each.loaded(device=place) for each in features or BACKBONES], []
    for backbone in backbones:
        (mean := Average()).restore({"sizes": torch.tensor([channel.size for channel in backbone.channels])})
        branches.append(Branch(backbone, mean.to(place), 1 / len(backbones)))
    texts = [class_vectors(backbone, sentences_for(names, sentences)) for backbone in backbones]
    weight = fused(texts, [branch.weight for branch in branches])
    calibration = Calibration(LOGIT_SCALE, multi_label=False)
    (classifier := GuidedSVM()).become(weight, torch.zeros(len(names)), torch.ones(len(texts), len(names)), calibration)
    return Recognizer(
        reader=VideoReader(),
        branches=branches,
        precision="auto",
        classifier=classifier.to(place),
        classes=names,
        clip_seconds=CLIP_SECONDS,
        workers=n_workers,
    )
