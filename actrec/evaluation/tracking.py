"""Logging a run to Weights & Biases."""

import os
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any, Literal

import numpy as np
from pydantic.dataclasses import dataclass

from actrec.errors import ActrecError
from actrec.evaluation.results import ClassResult, Result
from actrec.settings import STRICT

os.environ.setdefault("WANDB_ERROR_REPORTING", "false")  # W&B's own crash reports and telemetry

import wandb


def _log(run: wandb.Run, result: Result) -> None:
    for split in result.splits:
        prefix = f"split{split.number}"
        run.define_metric(f"{prefix}/*", step_metric=f"{prefix}/epoch")
        for epoch in range(max(map(len, split.curves.values()), default=0)):
            values = {f"{prefix}/{name}": curve[epoch] for name, curve in split.curves.items() if epoch < len(curve)}
            run.log({f"{prefix}/epoch": epoch + 1, **values})
        run.summary[f"{prefix}_score"] = result.split_scores[split.number]
    run.summary.update(
        {"score": result.score, "skipped": len(result.skipped), "no_trajectories": len(result.motionless)}
    )
    run.log({"per_class": wandb.Table(list(ClassResult._fields), [list(row) for row in result.per_class()])})
    if (counts := result.confusion[:, :-1]).any():
        truth, predicted = (np.repeat(index, counts.ravel()).tolist() for index in np.indices(counts.shape))
        plot = wandb.plot.confusion_matrix(y_true=truth, preds=predicted, class_names=result.task.classes)
        run.log({"confusion": plot})


@dataclass(frozen=True, kw_only=True, config=STRICT)
class WandbTracker:
    mode: Literal["offline", "online", "disabled"] = "offline"
    project: str = "actrec"
    entity: str | None = None
    name: str | None = None

    @contextmanager
    def run(self, folder: Path, settings: Mapping[str, Any]) -> Iterator[Callable[[Result], None]]:
        """Start a run before the work, so that a bad login costs no time, and give a function that logs the result."""
        try:
            run = wandb.init(
                mode=self.mode,
                project=self.project,
                entity=self.entity,
                name=self.name,
                dir=folder,
                config=dict(settings),
                reinit="create_new",
                settings=wandb.Settings(console="off", silent=self.mode != "online"),
            )
        except wandb.Error as error:
            raise ActrecError(
                f"W&B could not start: {error}\nRun `wandb login`, or use logger.mode=offline."
            ) from error
        exit_code = 1
        try:  # not `with run`, which prints a traceback for the user's own mistakes
            yield partial(_log, run)
            exit_code = 0
        finally:
            run.finish(exit_code)
