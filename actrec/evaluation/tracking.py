"""Logging a run to Weights & Biases."""

import math
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Literal, NamedTuple

import numpy as np
from pydantic.dataclasses import dataclass

from actrec.errors import ActrecError
from actrec.evaluation.results import ClassResult, Result
from actrec.settings import STRICT

os.environ.setdefault("WANDB_ERROR_REPORTING", "false")  # W&B's own crash reports and telemetry

import wandb


def flat_key(key: str) -> str:
    """W&B takes a dot for a step into a nested value."""
    return key.replace(".", "_")


def _flat(settings: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    flat: dict[str, Any] = {}
    for key, value in settings.items():
        name = flat_key(prefix + key.strip("_"))
        flat |= _flat(value, f"{name}.") if isinstance(value, Mapping) else {name: value}
    return flat


class Tracked(NamedTuple):
    run: wandb.Run

    def log_result(self, result: Result, **figures: float) -> None:
        run = self.run
        for split in result.splits:
            prefix = f"split{split.number}"
            run.define_metric(f"{prefix}/*", step_metric=f"{prefix}/epoch")
            for epoch in range(max(map(len, split.curves.values()), default=0)):
                values = {f"{prefix}/{name}": own[epoch] for name, own in split.curves.items() if epoch < len(own)}
                run.log({f"{prefix}/epoch": epoch + 1, **values})
            figures[f"{prefix}_score"] = result.split_scores[split.number]
        figures |= {
            "test_score": result.score,
            "skipped": len(result.skipped),
            "no_trajectories": len(result.motionless),
        }
        run.summary.update({name: value for name, value in figures.items() if not math.isnan(value)})
        run.log({"per_class": wandb.Table(list(ClassResult._fields), [list(row) for row in result.per_class()])})
        if (counts := result.confusion[:, :-1]).any():
            truth, predicted = (np.repeat(index, counts.ravel()).tolist() for index in np.indices(counts.shape))
            plot = wandb.plot.confusion_matrix(y_true=truth, preds=predicted, class_names=result.task.classes)
            run.log({"confusion": plot})

    def log_sweep(self, tables: Mapping[str, list[list[Any]]], images: Mapping[str, Path]) -> None:
        """A table's first row is its heading."""
        self.run.log({name: wandb.Table([*map(flat_key, heading)], rows) for name, (heading, *rows) in tables.items()})
        self.run.log({name: wandb.Image(str(path)) for name, path in images.items()})


@dataclass(frozen=True, kw_only=True, config=STRICT)
class WandbTracker:
    mode: Literal["offline", "online", "disabled"] = "offline"
    project: str = "actrec"
    entity: str | None = None
    name: str | None = None
    group: str | None = None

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
                dir=folder,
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
            yield Tracked(run)
            exit_code = 0
        finally:
            run.finish(exit_code)
