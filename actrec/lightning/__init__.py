"""LightningModules and DataModules, for a Trainer of your own. docs/extending.md shows them."""

lazy from actrec.lightning.data import DescriptorDataModule, VectorDataModule
lazy from actrec.lightning.hybrid import HybridModule
lazy from actrec.lightning.temporal import CellSequence, SequenceDataModule, TemporalModule
lazy from actrec.lightning.tuning import TuningModule, WindowDataModule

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
