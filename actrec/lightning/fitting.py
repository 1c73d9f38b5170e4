"""Running one of a run's fits in a Lightning Trainer."""

import logging
import os
import signal
import warnings
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from copy import deepcopy
from pathlib import Path
from typing import Any
from zipfile import BadZipFile, ZipFile

import torch
from lightning_fabric.plugins.environments import LightningEnvironment
from pytorch_lightning import Callback, LightningDataModule, LightningModule, Trainer
from pytorch_lightning.callbacks import Checkpoint, EarlyStopping, ModelCheckpoint, ModelSummary, ProgressBar
from pytorch_lightning.strategies import SingleDeviceStrategy

from actrec.core.progress import progress_bar
from actrec.core.scratch import temporary_folder
from actrec.lightning.base import ClassifierModule
from actrec.lightning.options import TrainerOptions

# Lightning announces its hardware and tips at every fit, and a run fits many times.
logging.getLogger("pytorch_lightning.utilities.rank_zero").setLevel(logging.WARNING)
logging.getLogger("pytorch_lightning.accelerators.cuda").setLevel(logging.WARNING)

# These are about choices that are made on purpose, or are between Lightning and torch.
_IDLE_WARNINGS = (
    "The `srun` command is available|GPU available but not used|.*LeafSpec|.*in eval mode|.*does not have many workers"
    "|.*smaller than the logging interval|Checkpoint directory .* is not empty"
)
_LOGGED = ("train_loss", "val_loss", "val_score")


class _InPlace(SingleDeviceStrategy):
    def teardown(self) -> None:
        """Lightning's would copy the weights and the optimizer's state to the host, which can outlast the training."""


class _Epochs(Callback):
    """Shows them, and seeds each, so that a resumed fit is the unbroken one."""

    def __init__(self, title: str, seed: int) -> None:
        self._title, self._seed = title, seed

    def on_train_start(self, trainer: Trainer, module: LightningModule) -> None:
        hidden = bool(trainer.progress_bar_callback) or not trainer.is_global_zero
        total, done = trainer.max_epochs, trainer.current_epoch
        self._bar = progress_bar(initial=done, total=total, title=self._title, unit="epoch", leave=None, disable=hidden)

    def on_train_epoch_start(self, trainer: Trainer, module: LightningModule) -> None:
        torch.manual_seed(hash((self._seed, trainer.current_epoch, trainer.global_rank)) % 2**63)

    def on_train_epoch_end(self, trainer: Trainer, module: LightningModule) -> None:
        self._bar.update()

    def teardown(self, trainer: Trainer, module: LightningModule, stage: str) -> None:
        if hasattr(self, "_bar"):
            self._bar.close()


class _EarlierEpochs(Callback):
    """A resumed fit starts a new log, which gets the checkpoint's curves first."""

    def on_train_start(self, trainer: Trainer, module: Any) -> None:
        curves = {name: module.curves[0][name] for name in _LOGGED if name in module.curves[0]}
        for logger in trainer.loggers:
            for epoch, values in enumerate(zip(*curves.values(), strict=False)):
                step = (epoch + 1) * trainer.global_step // trainer.current_epoch - 1
                logger.log_metrics({"epoch": epoch, **dict(zip(curves, values, strict=True))}, step)
            logger.save()


class _Last(ModelCheckpoint):
    """The last whole epoch, to resume from."""

    def __init__(self, folder: Path) -> None:
        super().__init__(folder, "last", save_on_train_epoch_end=True, enable_version_counter=False)


def whole_checkpoint(path: Path) -> Path | None:
    """torch's files are zip archives, whose checksums torch itself does not test."""
    with suppress(OSError, BadZipFile), ZipFile(path) as archive:
        return None if archive.testzip() else path
    return None


@contextmanager
def _tensor_cores() -> Iterator[None]:
    """TF32 products, without which a GPU's tensor cores stay idle. The caller's own settings come back afterwards.

    torch has an old and a new way to set this. The old getter, which Lightning calls, raises while the two disagree.
    """
    backends: list[Any] = [torch.backends.cuda.matmul, torch.backends.mkldnn.matmul]  # type: ignore[attr-defined]
    old, new = "highest", [backend.fp32_precision for backend in backends]
    with suppress(RuntimeError):
        old = torch.get_float32_matmul_precision()
    torch.set_float32_matmul_precision("high")
    try:
        yield
    finally:
        torch.set_float32_matmul_precision(old)
        for backend, precision in zip(backends, new, strict=True):
            backend.fp32_precision = precision


def _callbacks(given: Sequence[Callback], *, validate: bool) -> list[Callback]:
    """Those that keep a fit's best start afresh in each, and sit out a refit, which has no validation to watch."""
    useful = [each for each in given if validate or not str(getattr(each, "monitor", "")).startswith("val")]
    return [deepcopy(each) if isinstance(each, Checkpoint | EarlyStopping) else each for each in useful]


def _hardware(device: torch.device, given: dict[str, Any]) -> dict[str, Any]:
    """Several processes are spawned for the fit alone, since Lightning's other way would start the whole run again."""
    own = {"accelerator": device.type, "devices": [device.index or 0] if device.type == "cuda" else 1}
    if not given.keys() & {"accelerator", "devices", "strategy"}:
        return own | {
            "strategy": _InPlace(torch.device("cuda", device.index or 0) if device.type == "cuda" else device)
        }
    own |= {"devices": 1} | {name: given[name] for name in ("accelerator", "devices") if name in given}
    strategy = given.get("strategy", "auto")
    strategy = "ddp" if strategy == "auto" and own["devices"] != 1 else strategy
    spawned = isinstance(strategy, str) and strategy.partition("_find")[0] == "ddp"
    return own | {"strategy": strategy.replace("ddp", "ddp_spawn") if spawned else deepcopy(strategy)}


def fit(
    module: ClassifierModule,
    data: LightningDataModule,
    *,
    epochs: int,
    validate: bool,
    device: torch.device,
    options: TrainerOptions,
    seed: int = 0,
    checkpoints: Path | None = None,
    title: str = "",
    **own: Any,
) -> None:
    """Train the module in a new Trainer.

    `own` are arguments of the Trainer, which the user's override. A fit that has `checkpoints` resumes from them.
    """
    given: dict[str, Any] = own | dict(options.arguments) | ({} if validate else {"limit_val_batches": 0})
    callbacks = _callbacks(given.pop("callbacks", None) or [], validate=validate)
    wanted = given.pop("enable_checkpointing", False) or any(isinstance(each, Checkpoint) for each in callbacks)
    root = given.pop("default_root_dir", None) or options.folder
    if wanted and root and not checkpoints:
        checkpoints = Path(root, "checkpoints", f"{options.name}{'' if validate else '_refit'}-{options.key[:8]}")
    with ExitStack() as stack:
        stack.enter_context(warnings.catch_warnings())
        warnings.filterwarnings("ignore", message=_IDLE_WARNINGS)
        hardware = _hardware(device, given)
        if not checkpoints and (wanted or not isinstance(hardware["strategy"], _InPlace)):
            checkpoints = stack.enter_context(temporary_folder())  # which brings the curves back from other processes
        for each in callbacks:
            if isinstance(each, ModelCheckpoint) and not each.dirpath:
                each.dirpath = checkpoints
        usual: dict[str, Any] = {
            "plugins": [LightningEnvironment()],  # its own processes only, even inside a cluster's job
            "num_sanity_val_steps": 0,
            "enable_progress_bar": any(isinstance(each, ProgressBar) for each in callbacks),
            "enable_model_summary": any(isinstance(each, ModelSummary) for each in callbacks),
        }
        trainer = Trainer(
            **usual | given | hardware,
            max_epochs=epochs,
            callbacks=[
                *callbacks,
                _Epochs(title or ("Choosing the epoch" if validate else "Training"), seed),
                *([_EarlierEpochs(), _Last(checkpoints)] if checkpoints else []),
            ],
            enable_checkpointing=bool(checkpoints),
            logger=(options.loggers and options.loggers(options.name, not validate)) or False,
            # Under SLURM, Lightning resumes any hpc_ckpt_* in this folder. So it is ours, or one that cannot exist.
            default_root_dir=checkpoints or Path(os.devnull, "actrec"),
        )
        if (on_gpu := trainer.strategy.root_device).type == "cuda":
            stack.enter_context(_tensor_cores())
        stack.enter_context(torch.random.fork_rng([on_gpu] if on_gpu.type == "cuda" else []))
        last = checkpoints and whole_checkpoint(checkpoints / "last.ckpt")
        if last and torch.load(last, "cpu", mmap=True)["epoch"] >= epochs:  # it trained for longer than is now wanted
            last = None
        try:
            trainer.fit(module, datamodule=data, ckpt_path=last)
        except SystemExit as stop:  # Lightning's answer to both signals; after SIGTERM its status says success
            raise SystemExit(128 + signal.SIGTERM) if trainer.received_sigterm else KeyboardInterrupt from stop
        if checkpoints and "train_loss" not in module.curves[0]:
            module.on_load_checkpoint(torch.load(checkpoints / "last.ckpt", "cpu", mmap=True))
    for optimizer in trainer.optimizers:  # the trainer and the module refer to each other, and so outlive their use
        optimizer.state.clear()
        optimizer.param_groups.clear()
    module.zero_grad()
