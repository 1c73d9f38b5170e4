"""The `train` command."""

from pathlib import Path

import torch
from hydra.core.hydra_config import HydraConfig
from hydra.types import RunMode
from omegaconf import DictConfig

from actrec.cli.config import Builder
from actrec.corpus import Corpus
from actrec.errors import ActrecError
from actrec.evaluation.outputs import summary, write_outputs
from actrec.experiment import Experiment
from actrec.transfer import Transfer
from actrec.transient import TransientCorpus


def _device(name: str) -> torch.device:
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "cpu"
    device = torch.device(name)
    if device.type == "cuda" and (device.index or 0) >= (count := torch.cuda.device_count()):
        raise ActrecError(f"device is {name}, but torch sees {count} CUDA devices. Use device=auto or device=cpu.")
    return device


def run(config: DictConfig) -> None:
    builder = Builder(config)
    groups = ("dataset", "features", "encoder", "classifier", "logger")
    source, features, encoder, classifier, tracker = map(builder.build, groups)
    builder.check()
    wanted = any(value is not None for value in builder.settings["transfer"].values())
    transfer = builder.make("transfer", Transfer, features=features) if wanted else None
    device = _device(builder.run.device)
    experiment = Experiment(
        corpus=builder.corpus(source, features, Corpus if builder.run.cache_descriptors else TransientCorpus),
        encoder=encoder,
        classifier=classifier,
        transfer=transfer,
        workers=builder.run.n_workers,
        seed=builder.run.seed,
        device=device,
    )
    hydra = HydraConfig.get()
    folder = Path(hydra.runtime.output_dir) if hydra.mode == RunMode.MULTIRUN else builder.run.output_dir.expanduser()
    folder.mkdir(parents=True, exist_ok=True)
    with tracker.run(folder, builder.settings) as log_result:
        result, recognizer = experiment.run()
        recognizer.save(folder / "model")
        write_outputs(result, folder, builder.settings, list(hydra.overrides.task))
        log_result(result)
    print(f"\n{summary(result)}\nReport: {folder / 'report.html'}\nModel:  {folder / 'model'}")
