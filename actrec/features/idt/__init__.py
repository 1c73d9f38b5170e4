"""Improved dense trajectories (Wang and Schmid, "Action recognition with improved trajectories", ICCV 2013)."""

from actrec.features.idt.extractor import IDT

__all__ = ["IDT"]
