"""LightningModules and DataModules, for a Trainer of your own. docs/extending.md shows them."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from actrec.lightning.data import DescriptorDataModule, VectorDataModule
    from actrec.lightning.hybrid import HybridModule
    from actrec.lightning.temporal import CellSequence, SequenceDataModule, TemporalModule
    from actrec.lightning.tuning import TuningModule, WindowDataModule

__all__ = [
    "CellSequence",
    "DescriptorDataModule",
    "HybridModule",
    "SequenceDataModule",
    "TemporalModule",
    "TuningModule",
    "VectorDataModule",
    "WindowDataModule",
]

_MODULES = {"HybridModule": "hybrid", "TuningModule": "tuning", "WindowDataModule": "tuning"}
_MODULES |= dict.fromkeys(("CellSequence", "SequenceDataModule", "TemporalModule"), "temporal")


def __getattr__(name: str) -> Any:
    """Import each only on demand: prediction does without Lightning, and a sweep's training without a decoder."""
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULES.get(name, 'data')}"), name)
