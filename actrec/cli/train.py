"""The `train` command."""

from hydra.core.hydra_config import HydraConfig
from hydra.types import RunMode
from omegaconf import DictConfig

from actrec import api
from actrec.cli.config import Builder, resolved


def run(config: DictConfig) -> float | None:
    """A multirun comes here only through another sweeper than ours, such as Optuna's.

    That is given the first split's validation score or, if it minimises, what that falls short of 100. Other splits'
    validation videos may be its test videos.
    """
    hydra = HydraConfig.get()
    searching = hydra.mode == RunMode.MULTIRUN
    builder = Builder(resolved(config) | ({"output_dir": hydra.runtime.output_dir} if searching else {}))
    experiment, settings = builder.experiment(), builder.settings
    result, _ = api.run(experiment, settings, builder.config, list(hydra.overrides.task), validate=searching)
    print(f"\n{result}\nReport: {settings.folder}/report.html\nModel:  {settings.folder}/model")
    if not searching:
        return None
    score = result.splits[0].val_score
    print(f"Validation score: {score:.1f} %")
    return 100 - score if "minimize" in str(hydra.sweeper.get("direction")).lower() else score
