"""Where a run logs: nowhere, to CSV files, to TensorBoard, or to any Lightning logger. W&B has a module of its own."""

import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any, ClassVar, Literal

from pydantic.dataclasses import dataclass
lazy from pytorch_lightning import loggers

from actrec.core.settings import STRICT
from actrec.evaluation.results import Result
lazy from actrec.evaluation.tracking import WandbTracker


class Tracked:
    """A run that is being logged. This one logs nothing."""

    def __init__(self) -> None:
        self._live: set[str] = set()

    def _logger(self, name: str, refit: bool) -> Any:
        return None

    def logger(self, name: str, refit: bool) -> Any:
        """The Lightning logger for a fit that is about to run."""
        self._live.add(name)
        return self._logger(name, refit)

    def _log_figures(self, result: Result, figures: Mapping[str, float]) -> None:
        if logger := self._logger("result", False):
            logger.log_metrics(figures, 0)
            logger.finalize("success")

    def log_result(self, result: Result, **figures: float) -> None:
        """With the curves of any fit that came from the cache, or from a stack."""
        for split in (split for split in result.splits if f"split{split.number}" not in self._live):
            choice = {name: values for name, values in split.curves.items() if name != "refit_loss"}
            for refit, curves in enumerate((choice, {"train_loss": split.curves.get("refit_loss", ())})):
                if any(curves.values()) and (logger := self._logger(f"split{split.number}", bool(refit))):
                    for epoch, values in enumerate(zip(*curves.values(), strict=False)):
                        logger.log_metrics({"epoch": epoch, **dict(zip(curves, values, strict=True))}, epoch)
                    logger.finalize("success")
        figures |= {f"split{number}_score": score for number, score in result.split_scores.items()}
        figures |= {
            "test_score": result.score,
            "skipped": len(result.skipped),
            "no_trajectories": len(result.motionless),
        }
        figures |= {f"timeline_{name}": x for name, x in result.timeline.scores.items()} if result.timeline else {}
        self._log_figures(result, {name: value for name, value in figures.items() if value == value})

    def log_sweep(self, tables: Mapping[str, list[list[Any]]], images: Mapping[str, Path]) -> None:
        """A table's first row is its heading. They are files of the sweep's already."""


class Tracker:
    """Starts runs. This one logs nothing."""

    def named(self, name: str, group: str) -> Tracker:
        """For one of a sweep's runs."""
        return self

    @contextmanager
    def run(self, folder: Path, settings: Mapping[str, Any], *, job_type: str = "train") -> Iterator[Tracked]:
        yield Tracked()


class _InFiles(Tracked):
    def __init__(self, kind: Any, folder: Path) -> None:
        super().__init__()
        self._kind, self._folder = kind, folder

    def _logger(self, name: str, refit: bool) -> Any:
        warnings.filterwarnings("ignore", message="Experiment logs directory")  # an earlier run's are replaced
        return self._kind(self._folder, name="logs", version=name + "_refit" * refit)


@dataclass(frozen=True, kw_only=True, config=STRICT)
class FileTracker(Tracker):
    """Lightning's CSVLogger or TensorBoardLogger, with a folder for each fit under `logs/`."""

    format: Literal["csv", "tensorboard"]

    _KINDS: ClassVar[dict[str, str]] = {"csv": "CSVLogger", "tensorboard": "TensorBoardLogger"}

    @contextmanager
    def run(self, folder: Path, settings: Mapping[str, Any], *, job_type: str = "train") -> Iterator[Tracked]:
        kind = getattr(loggers, self._KINDS[self.format])
        yield _InFiles(partial(kind, flush_logs_every_n_steps=1) if self.format == "csv" else kind, folder)


class _Given(Tracked, Tracker):
    """A Lightning logger of the user's, which gets every fit's curves in turn."""

    def __init__(self, logger: Any) -> None:
        super().__init__()
        self._own = logger

    def _logger(self, name: str, refit: bool) -> Any:
        return self._own

    @contextmanager
    def run(self, folder: Path, settings: Mapping[str, Any], *, job_type: str = "train") -> Iterator[Tracked]:
        yield _Given(self._own)


def as_tracker(given: Any) -> Any:
    """From None, "wandb", "csv", "tensorboard", or a Lightning logger."""
    if given == "wandb":
        return WandbTracker()
    if isinstance(given, str):
        return FileTracker(format=given)  # type: ignore[arg-type]
    return _Given(given) if hasattr(given, "log_metrics") else given or Tracker()
