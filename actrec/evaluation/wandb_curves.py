"""The Lightning logger for one fit of a W&B run."""

from collections.abc import Callable, Mapping
from typing import Any

from pytorch_lightning.loggers import Logger
from pytorch_lightning.utilities import rank_zero_only


class WandbCurves(Logger):
    """A Lightning logger into a W&B run.

    It logs under the fit's `name`, since a run's fits each count their own epochs. `experiment` is W&B's run.
    """

    def __init__(
        self, experiment: Any, log: Callable[[Any, Mapping[str, float]], None], name: str, refit: bool
    ) -> None:
        super().__init__()
        self.experiment, self._log, self._name, self._refit = experiment, log, name, refit

    @property
    def name(self) -> str:
        return self._name

    @property
    def version(self) -> str:
        return "refit" if self._refit else "choice"

    @rank_zero_only
    def log_metrics(self, metrics: Mapping[str, float], step: int | None = None) -> None:
        names = {"train_loss": "refit_loss"} if self._refit else {}
        values = {f"{self._name}/{names.get(key, key)}": value + (key == "epoch") for key, value in metrics.items()}
        self._log(self.experiment, values)

    def log_hyperparams(self, *_: Any, **__: Any) -> None:
        """The run's config has them."""
