"""Classes as text: their names in fixed sentences, or the user's own descriptions."""

import re
from collections.abc import Mapping, Sequence

import torch
from torch import Tensor, nn

from actrec.features.deep.transformer import VideoAndText

TEMPLATES = (
    "{}",
    "a video of a person {}.",
    "a photo of a person {}.",
    "a person doing {}.",
    "a person is performing the action {}.",
    "someone {}.",
)


def words_of(name: str) -> str:
    """Both `brush_hair` and `BrushHair` become two words."""
    return " ".join(re.sub(r"_|(?<=[a-z])(?=[A-Z])", " ", name).split())


def sentences_for(classes: Sequence[str], descriptions: Mapping[str, str]) -> list[list[str]]:
    return [
        [descriptions[name]] if name in descriptions else [template.format(words_of(name)) for template in TEMPLATES]
        for name in classes
    ]


def class_vectors(backbone: VideoAndText, sentences: Sequence[Sequence[str]]) -> Tensor:
    """(c, d): the unit mean of each class's sentences, less the mean of the classes."""
    vectors = backbone.text_vectors([sentence for own in sentences for sentence in own])
    means = torch.stack([own.mean(0) for own in vectors.split(list(map(len, sentences)))])
    return (means := nn.functional.normalize(means)) - means.mean(0)
