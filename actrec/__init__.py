"""Action recognition from little data."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from actrec.recognizer import Recognizer

__all__ = ["Recognizer"]


def __getattr__(name: str) -> Any:
    """Import `Recognizer`, and torch with it, only on demand: extraction workers and `--help` do without."""
    if name == "Recognizer":
        from actrec.recognizer import Recognizer  # noqa: PLC0415

        return Recognizer
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
