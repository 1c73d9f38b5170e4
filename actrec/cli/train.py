"""The `train` command."""

from pathlib import Path

from hydra.core.hydra_config import HydraConfig
from hydra.types import RunMode
from omegaconf import DictConfig

from actrec.cli.config import Builder
from actrec.core.ownership import OutputFolder
from actrec.evaluation.outputs import write_outputs
from actrec.evaluation.results import MAIN
from actrec.training.experiment import Experiment, Pair
from actrec.training.transfer import Transfer


def experiment(builder: Builder) -> Experiment:
    source, features, encoders = builder.build("dataset"), builder.build_each("features"), builder.build_each("encoder")
    features, device = builder.loaded(features), builder.device
    wanted = any(value is not None for value in builder.settings["transfer"].values())
    transfer = builder.make("transfer", Transfer, features=features[MAIN]) if wanted else None
    checked_videos = builder.checked_videos(source, features[MAIN])
    return Experiment(
        checked_videos=checked_videos,
        pairs={name: Pair(builder.extraction(checked_videos, features[name]), encoders[name]) for name in features},
        transfer=transfer,
        workers=builder.run.n_workers,
        seed=builder.run.seed,
        device=device,
    )


def run(config: DictConfig) -> None:
    builder = Builder(config)
    classifier, tracker = builder.build("classifier"), builder.build("logger")
    built, hydra = experiment(builder), HydraConfig.get()
    # A multirun comes here only through another sweeper than ours.
    folder = Path(hydra.runtime.output_dir) if hydra.mode == RunMode.MULTIRUN else builder.run.output_dir.expanduser()
    (output := OutputFolder(folder, "training run", built.checked_videos.dataset.files)).check()
    with tracker.run(folder, builder.settings) as tracked:
        result, recognizer = built.run(classifier)
        with output.replacing() as staging:
            recognizer.save(staging / "model")
            write_outputs(result, staging, builder.settings, list(hydra.overrides.task))
        tracked.log_result(result)
    print(f"\n{result}\nReport: {folder / 'report.html'}\nModel:  {folder / 'model'}")
