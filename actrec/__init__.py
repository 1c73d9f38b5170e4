"""Action recognition from little data.

The folders read as the pipeline: video, datasets, features, encoders, classifiers. docs/development.md has the rest.
"""

lazy from actrec import lightning as lightning
lazy from actrec import nn as nn
lazy from actrec.api import check, descriptor_data, evaluate, fit, train, vector_data
lazy from actrec.core.descriptors import Descriptors
lazy from actrec.core.errors import ActrecError
lazy from actrec.features.idt.drawing import draw
lazy from actrec.model.named import from_names
lazy from actrec.model.recognizer import Recognizer

__all__ = [
    "ActrecError",
    "Descriptors",
    "Recognizer",
    "check",
    "descriptor_data",
    "draw",
    "evaluate",
    "fit",
    "from_names",
    "train",
    "vector_data",
]
