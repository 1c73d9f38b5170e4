"""The `train` command."""

from pathlib import Path

from hydra.core.hydra_config import HydraConfig
from hydra.types import RunMode
from omegaconf import DictConfig

from actrec.cli.config import Builder
from actrec.evaluation.outputs import summary, write_outputs
from actrec.evaluation.results import MAIN
from actrec.experiment import Experiment, Pair
from actrec.transfer import Transfer


def run(config: DictConfig) -> None:
    builder = Builder(config)
    source, classifier, tracker = map(builder.build, ("dataset", "classifier", "logger"))
    features, encoders = map(builder.build_each, ("features", "encoder"))
    features, device = builder.loaded(features), builder.run.torch_device
    wanted = any(value is not None for value in builder.settings["transfer"].values())
    transfer = builder.make("transfer", Transfer, features=features[MAIN]) if wanted else None
    corpus = builder.corpus(source, features[MAIN])
    experiment = Experiment(
        corpus=corpus,
        pairs={name: Pair(builder.supply(corpus, features[name]), encoders[name]) for name in features},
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
