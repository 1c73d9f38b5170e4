"""The commands, for Python. They need no Hydra and no W&B.

`data` is a folder of class folders, a table, a `Source` such as `UCF101(root=...)`, or a list of videos. A list takes
`labels` and, if you like, `groups`. Its videos are paths, or arrays of uint8 RGB frames at `rate` a second.
"""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

from pydantic import BaseModel, Field, PositiveFloat, PositiveInt, ValidationError

from actrec.cache.store import Cache
from actrec.classifiers.base import Classifier
from actrec.classifiers.hybrid import HybridClassifier
from actrec.core.errors import ActrecError, first_few
from actrec.core.hardware import DeviceName, available_cores, choose_device
from actrec.core.ownership import Kind, OutputFolder
from actrec.core.settings import STRICT, Seed, describe, faults_of
from actrec.datasets.checked import CheckedVideos
from actrec.datasets.listed import Data, source_for
from actrec.encoders.base import Encoder
from actrec.encoders.fisher import FisherEncoder
from actrec.evaluation.assessment import assess
from actrec.evaluation.outputs import write_outputs
from actrec.evaluation.results import MAIN, Result
from actrec.extraction.workers import Workers
from actrec.features.base import BatchExtractor, Features
from actrec.features.dafs import DAFS
from actrec.features.idt import IDT
from actrec.model.recognizer import Recognizer, StrPath
from actrec.training.experiment import Experiment, Pair
from actrec.training.inputs import extraction_for
from actrec.training.overview import Overview, overview
from actrec.video.reader import VideoReader
from actrec.video.writer import RATE

Labels = Iterable[object] | None


class Settings(BaseModel):
    """The keyword arguments of `check`, `train` and `fit`. The defaults are the command line's."""

    model_config = STRICT

    features: Features = DAFS(extractor=IDT())
    encoder: Encoder = Field(default_factory=FisherEncoder)
    classifier: Classifier = Field(default_factory=HybridClassifier)
    cache_dir: Path = Path("cache")
    cache_descriptors: bool = True
    rate: PositiveFloat | None = None
    workers: PositiveInt = Field(default_factory=available_cores)
    seed: Seed = 0
    device: DeviceName = "auto"


class Run(NamedTuple):
    result: Result
    model: Recognizer


@contextmanager
def _experiment(
    data: Data, labels: Labels, groups: Labels, given: dict[str, Any], *, scored: bool = True
) -> Iterator[tuple[Experiment, Settings]]:
    try:
        settings = Settings(**given)
    except ValidationError as error:
        raise ActrecError(f"Invalid settings:\n{first_few(faults_of(error))}") from error
    features, device, seed = settings.features, choose_device(settings.device), settings.seed
    features = features.loaded(device=device) if isinstance(features, BatchExtractor) else features
    with source_for(data, labels, groups, settings.rate) as source:
        suffixes = features.base.suffixes
        checked_videos = CheckedVideos(
            (source.read if scored else source.read_unsplit)(suffixes), features.base, VideoReader()
        )
        shared = {"cache": Cache(settings.cache_dir.expanduser()), "workers": Workers(settings.workers)}
        extraction = extraction_for(
            checked_videos, features, seed=seed, keep=settings.cache_descriptors, precision="uint8", **shared
        )
        pairs = {MAIN: Pair(extraction, settings.encoder)}
        yield (
            Experiment(checked_videos=checked_videos, pairs=pairs, workers=settings.workers, seed=seed, device=device),
            settings,
        )


def _checked_output(folder: StrPath | None, kind: Kind, inputs: tuple[Path, ...]) -> OutputFolder | None:
    if folder is None:
        return None
    (output := OutputFolder(Path(folder).expanduser(), kind, inputs)).check()
    return output


def check(data: Data, labels: Labels = None, *, groups: Labels = None, **settings: Any) -> Overview:
    """What the data holds, what is wrong with it, and what `train` will cost."""
    with _experiment(data, labels, groups, settings) as (experiment, chosen):
        return overview(experiment, chosen.classifier)


def train(
    data: Data, labels: Labels = None, *, groups: Labels = None, output_dir: StrPath | None = None, **settings: Any
) -> Run:
    """Score on held-out videos, and make the model. `output_dir` gets it, and the report."""
    with _experiment(data, labels, groups, settings) as (experiment, chosen):
        output = _checked_output(output_dir, "training run", experiment.checked_videos.dataset.files)
        result, model = experiment.run(chosen.classifier)
        if output:
            shown = {name: describe(str(value) if isinstance(value, Path) else value) for name, value in chosen}
            with output.replacing() as staging:
                model.save(staging / "model")
                write_outputs(result, staging, shown, [])
    return Run(result, model)


def fit(data: Data, labels: Labels = None, *, groups: Labels = None, **settings: Any) -> Recognizer:
    """The model that `train` makes, without the time that scoring takes."""
    with _experiment(data, labels, groups, settings, scored=False) as (experiment, chosen):
        return experiment.fit(chosen.classifier)


def evaluate(
    model: Recognizer | StrPath,
    data: Data,
    labels: Labels = None,
    *,
    groups: Labels = None,
    rate: float | None = None,
    output_dir: StrPath | None = None,
) -> Result:
    """Score a model, or the one saved in a folder, on new videos. `output_dir` gets the report."""
    shown = {} if isinstance(model, Recognizer) else {"model": str(model)}
    model = model if isinstance(model, Recognizer) else Recognizer.load(model)
    with source_for(data, labels, groups, rate, array_rate=model.reader.rate or RATE, known=model.classes) as source:
        output = _checked_output(output_dir, "evaluation", (source.root,))
        result = assess(model, source)
        if output:
            with output.replacing() as staging:
                write_outputs(result, staging, shown | {"data": str(source.root)}, [])
    return result
