"""Action recognition from little data.

The folders read as the pipeline: video, datasets, features, encoders, classifiers. docs/development.md has the rest.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from actrec.api import check, descriptor_data, evaluate, fit, train, vector_data
    from actrec.core.descriptors import Descriptors
    from actrec.core.errors import ActrecError
    from actrec.features.idt.drawing import draw
    from actrec.model.named import from_names
    from actrec.model.recognizer import Recognizer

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

_MODULES = {
    "ActrecError": "core.errors",
    "Descriptors": "core.descriptors",
    "Recognizer": "model.recognizer",
    "draw": "features.idt.drawing",
    "from_names": "model.named",
}


def __getattr__(name: str) -> Any:
    """Import each, and torch with it, only on demand: extraction workers and `--help` do without."""
    if name in {"lightning", "nn"}:
        return import_module(f"actrec.{name}")
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"actrec.{_MODULES.get(name, 'api')}"), name)
