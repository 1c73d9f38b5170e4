"""Action recognition from little data."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from actrec.descriptors import Descriptors
    from actrec.drawing import draw
    from actrec.errors import ActrecError
    from actrec.recognizer import Recognizer
    from actrec.verbs import check, evaluate, fit, train

__all__ = ["ActrecError", "Descriptors", "Recognizer", "check", "draw", "evaluate", "fit", "train"]

_MODULES = {"ActrecError": "errors", "Descriptors": "descriptors", "Recognizer": "recognizer", "draw": "drawing"}


def __getattr__(name: str) -> Any:
    """Import each, and torch with it, only on demand: extraction workers and `--help` do without."""
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"actrec.{_MODULES.get(name, 'verbs')}"), name)
