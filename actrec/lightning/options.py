"""What a run tells the Trainers that it makes. This imports no Lightning, which only training needs."""

import inspect
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

CLASSIFIERS_OWN = ("max_epochs", "precision")  # of a Trainer's arguments, those that a hybrid keeps as its settings

Loggers = Callable[[str, bool], Any]


@dataclass(frozen=True)
class TrainerOptions:
    """What a fit's Trainer is made from.

    `arguments` are the user's, for Lightning's Trainer. A run fits many times, and each fit has a `name`.

    `loggers` gives a fit's logger, from its name and whether it is the refit on all the videos. A fit's checkpoints go
    into the `folder`, under a `key` that stands for its data and settings.
    """

    arguments: Mapping[str, Any] = field(default_factory=dict)
    loggers: Loggers | None = None
    folder: Path | None = None
    name: str = "all"
    key: str = ""

    def unrecorded(self) -> TrainerOptions:
        """For a trial that is none of the run's own fits."""
        return replace(self, loggers=None, folder=None)


def checked_arguments(arguments: dict[str, Any]) -> dict[str, Any]:
    """Raise a ValueError for what a Trainer would refuse."""
    if own := {name: value for name, value in arguments.items() if name not in CLASSIFIERS_OWN}:
        from pytorch_lightning import Trainer  # noqa: PLC0415
        from pytorch_lightning.utilities.exceptions import MisconfigurationException  # noqa: PLC0415

        import actrec.lightning.fitting  # noqa: F401, PLC0415 (it quietens Lightning)

        if unknown := own.keys() - (inspect.signature(Trainer).parameters.keys() - {"logger"}):
            raise ValueError(f"no such setting: trainer.{', trainer.'.join(sorted(unknown))}")
        callbacks = own.get("callbacks") or []  # a config may name them
        callbacks = callbacks.values() if isinstance(callbacks, Mapping) else callbacks
        callbacks = list(callbacks) if isinstance(callbacks, Iterable) else [callbacks]
        arguments |= {"callbacks": callbacks} if "callbacks" in own else {}
        trial: dict[str, Any] = own | {"logger": False, "callbacks": list(callbacks)}
        try:
            Trainer(**trial)
        except (MisconfigurationException, AttributeError, TypeError) as error:
            raise ValueError(str(error)) from error
    return arguments
