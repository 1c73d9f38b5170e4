"""Logging a run to Weights & Biases."""

import logging
import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal

import numpy as np
from pydantic.dataclasses import dataclass
lazy import wandb

from actrec.core.errors import ActrecError
from actrec.core.settings import STRICT
from actrec.evaluation.loggers import Tracked, Tracker
from actrec.evaluation.results import ClassResult, Result
lazy from actrec.evaluation.wandb_curves import WandbCurves

os.environ.setdefault("WANDB_ERROR_REPORTING", "false")  # W&B's own crash reports and telemetry


log = logging.getLogger(__name__)

DATA_DIR = "WANDB_DATA_DIR"


def flat_key(key: str) -> str:
    """W&B takes a dot for a step into a nested value."""
    return key.replace(".", "_")


def _flat(settings: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    flat: dict[str, Any] = {}
    for key, value in settings.items():
        name = flat_key(prefix + key.strip("_"))
        flat |= _flat(value, f"{name}.") if isinstance(value, Mapping) else {name: value}
    return flat


@contextmanager
def _without_failing() -> Iterator[None]:
    """The results are on disk, so no trouble with W&B is a reason to end a run."""
    try:
        yield
    except Exception as error:  # noqa: BLE001 (W&B raises errors of many kinds)
        log.warning("W&B could not log this run, which is complete without it: %s", error)


@contextmanager
def _staging_in(folder: Path) -> Iterator[None]:
    """W&B would otherwise keep a copy of each table under the home folder, unless the user has chosen a place."""
    chosen = DATA_DIR in os.environ
    os.environ.setdefault(DATA_DIR, str(folder.absolute()))
    try:
        yield
    finally:
        if not chosen:
            del os.environ[DATA_DIR]


def _confusion_plot(counts: np.ndarray, classes: Sequence[str]) -> Any:
    """W&B's own, without its empty cells: it keeps 10,000 rows of a table, and 101 classes would make more."""
    cells = [[classes[row], classes[column], int(counts[row, column])] for row, column in np.argwhere(counts)]
    columns = ["Actual", "Predicted", "nPredictions"]
    fields, title = dict(zip(columns, columns, strict=True)), {"title": "Confusion matrix"}
    return wandb.plot_table("wandb/confusion_matrix/v1", wandb.Table([*columns], cells), fields, title)


@_without_failing()
def _log(run: wandb.Run, values: Mapping[str, float]) -> None:
    run.log(dict(values))


class _InWandb(Tracked):
    def __init__(self, run: wandb.Run) -> None:
        super().__init__()
        self.run = run

    def _logger(self, name: str, refit: bool) -> Any:
        if self.run.disabled:
            return None
        self.run.define_metric(f"{name}/*", step_metric=f"{name}/epoch")
        return WandbCurves(self.run, _log, name, refit)

    @_without_failing()
    def _log_figures(self, result: Result, figures: Mapping[str, float]) -> None:
        (run := self.run).summary.update(dict(figures))
        run.log({"per_class": wandb.Table(list(ClassResult._fields), [list(row) for row in result.per_class()])})
        if (counts := result.confusion[:, :-1]).any():
            run.log({"confusion": _confusion_plot(counts, result.task.classes)})

    @_without_failing()
    def log_sweep(self, tables: Mapping[str, list[list[Any]]], images: Mapping[str, Path]) -> None:
        self.run.log({name: wandb.Table([*map(flat_key, heading)], rows) for name, (heading, *rows) in tables.items()})
        self.run.log({name: wandb.Image(str(path)) for name, path in images.items()})


@dataclass(frozen=True, kw_only=True, config=STRICT)
class WandbTracker(Tracker):
    mode: Literal["offline", "online", "disabled"] = "offline"
    project: str = "actrec"
    entity: str | None = None
    name: str | None = None
    group: str | None = None

    def named(self, name: str, group: str) -> WandbTracker:
        return replace(self, group=self.group or group, name=f"{self.name or ''} {name}".strip())

    @contextmanager
    def run(self, folder: Path, settings: Mapping[str, Any], *, job_type: str = "train") -> Iterator[Tracked]:
        """Start a run before the work, so that a bad login costs no time."""
        folder.mkdir(parents=True, exist_ok=True)
        try:
            run = wandb.init(
                mode=self.mode,
                project=self.project,
                entity=self.entity,
                name=self.name,
                group=self.group,
                job_type=job_type,
                dir=folder.absolute(),
                config=_flat(settings),
                reinit="create_new",
                settings=wandb.Settings(console="off", silent=self.mode != "online"),
            )
        except wandb.Error as error:
            raise ActrecError(
                f"W&B could not start: {error}\nRun `wandb login`, or use logger.mode=offline."
            ) from error
        exit_code = 1
        try:  # not `with run`, which prints a traceback for the user's own mistakes
            with _staging_in(folder / "wandb"):
                yield _InWandb(run)
            exit_code = 0
        finally:
            with _without_failing():
                run.finish(exit_code)
