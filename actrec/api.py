"""The verbs, and the one way from settings to an experiment. The command line calls these; they need no Hydra or W&B.

`data` is a folder of class folders, a table, a `Source` such as `UCF101(root=...)`, or a list of videos. A list takes
`labels` and, if you like, `groups`. Its videos are paths, or arrays of uint8 RGB frames at `rate` a second.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from copy import deepcopy
from functools import partial
from pathlib import Path
from typing import Annotated, Any, ClassVar, NamedTuple

import numpy as np
from pydantic import AfterValidator, BeforeValidator, Field, ValidationError

from actrec.cache.batches import StoredVideos
from actrec.classifiers.base import Classifier
from actrec.classifiers.estimator import as_classifier
from actrec.classifiers.hybrid import HybridClassifier
from actrec.core.errors import ActrecError, first_few
from actrec.core.hardware import choose_device
from actrec.core.ownership import Kind, OutputFolder
from actrec.core.settings import describe, faults_of
from actrec.datasets.base import Source
from actrec.datasets.descriptions import check_described, read_descriptions
from actrec.datasets.listed import Data, source_for
from actrec.datasets.table import Table
from actrec.encoders.base import Encoder
from actrec.encoders.fisher import FisherEncoder
from actrec.evaluation.assessment import assess
from actrec.evaluation.loggers import Tracker, as_tracker
from actrec.evaluation.outputs import TIMELINES_FILE, write_outputs
from actrec.evaluation.results import MAIN, Result
from actrec.lightning.options import CLASSIFIERS_OWN, TrainerOptions, checked_arguments
from actrec.model.recognizer import Recognizer, StrPath
from actrec.temporal.model import TemporalModel
from actrec.training.disk import within_the_disk
from actrec.training.end_to_end import EndToEnd
from actrec.training.experiment import Experiment
from actrec.training.inputs import OUTLINE_NAME, InputSettings
from actrec.training.names import text_reader
from actrec.training.overview import Overview, overview
from actrec.training.recordings import RecordingExperiment
from actrec.training.transfer import Transfer, TransferSettings
from actrec.video.regions import Regions
from actrec.video.writer import RATE
lazy from actrec.lightning.data import DescriptorDataModule, VectorDataModule

Labels = Iterable[object] | None


class Settings(InputSettings):
    """The keyword arguments of `check`, `train` and `fit`: the command line's settings, as objects."""

    of_clips: ClassVar[tuple[str, ...]] = (*InputSettings.of_clips, "transfer", "end_to_end")

    encoder: Encoder = Field(default_factory=FisherEncoder)
    classifier: Annotated[Classifier, BeforeValidator(as_classifier)] = Field(default_factory=HybridClassifier)
    descriptions: dict[str, str] | Path | None = None
    learning_curve: bool = False
    temporal: TemporalModel = Field(default_factory=TemporalModel)
    transfer: TransferSettings | None = None
    end_to_end: EndToEnd | None = None
    trainer: Annotated[dict[str, Any], AfterValidator(checked_arguments)] = Field(default_factory=dict)
    logger: Annotated[Tracker, BeforeValidator(as_tracker)] = Field(default_factory=Tracker)
    output_dir: Path | None = None

    @property
    def folder(self) -> Path | None:
        return self.output_dir and self.output_dir.expanduser()

    def told_classifier(self) -> Classifier:
        """With the trainer's `max_epochs` and `precision`, which a hybrid keeps as its own settings."""
        classifier, told = (
            deepcopy(self.classifier),
            {name: x for name, x in self.trainer.items() if name in CLASSIFIERS_OWN},
        )
        for each in (classifier, *getattr(classifier, "candidates", {}).values()):
            if isinstance(each, HybridClassifier):
                HybridClassifier(**told)  # which checks them
                vars(each).update(told)
        return classifier


class Run(NamedTuple):
    result: Result
    model: Recognizer


def build(
    source: Source,
    settings: Settings,
    *,
    scored: bool = True,
    processes: bool = False,
    gpu: int = 0,
    cut_for: str | None = None,
) -> Experiment:
    """The experiment that the settings describe.

    With `processes`, those extract in place of threads. `gpu` is the one that `device="auto"` takes. Recordings
    are learnt whole, unless there is something that they must be `cut_for`.
    """
    encoders = {MAIN: settings.encoder} | {name: branch.encoder for name, branch in settings.fuse.items()}
    if lacking := [name for name, encoder in encoders.items() if not isinstance(encoder, Encoder)]:
        raise ActrecError(f"fuse.{lacking[0]} needs features and an encoder.")
    device, features = choose_device(settings.device, gpu=gpu), settings.loaded_features(gpu)
    transfer = Transfer(settings.transfer, features[MAIN]) if settings.transfer else None
    extractions = settings.extractions(source, features, scored=scored, processes=processes, cut_for=cut_for)
    descriptions = read_descriptions(settings.descriptions) if settings.descriptions else {}
    check_described(descriptions, extractions[MAIN].checked_videos.dataset.task.classes)
    if descriptions and (
        OUTLINE_NAME in extractions or not any(map(text_reader, features.values(), encoders.values(), strict=True))
    ):
        raise ActrecError("descriptions need clips, and a backbone that reads text. Use experiment=fusion.")
    arguments = {name: value for name, value in settings.trainer.items() if name not in CLASSIFIERS_OWN}
    outline = extractions.pop(OUTLINE_NAME, None)
    kind: Any = partial(RecordingExperiment, outline=outline, temporal=settings.temporal) if outline else Experiment
    experiment = kind(
        checked_videos=extractions[MAIN].checked_videos,
        extractions=extractions,
        encoders=encoders,
        descriptions=descriptions,
        wants_learning_curve=settings.learning_curve,
        transfer=transfer,
        end_to_end=settings.end_to_end,
        trainer=TrainerOptions(arguments, folder=settings.folder),
        workers=settings.n_workers,
        seed=settings.seed,
        device=device,
    )
    return within_the_disk(experiment) if settings.cache_descriptors == "auto" and not outline else experiment


def _checked_output(
    folder: Path | None, kind: Kind, inputs: tuple[Path, ...], *, timelines: bool
) -> OutputFolder | None:
    if output := folder and OutputFolder(folder, kind, inputs):
        output.check(names=[TIMELINES_FILE] * timelines)
    return output or None


def run(
    experiment: Experiment,
    settings: Settings,
    shown: Mapping[str, Any],
    overrides: Sequence[str] = (),
    *,
    validate: bool = False,
) -> Run:
    """Train, score, and write the files. `shown` and `overrides` are the settings as those record them.

    With `validate`, each split gets a validation score, whatever the classifier.
    """
    dataset = experiment.checked_videos.dataset
    output = _checked_output(settings.folder, "training run", dataset.files, timelines=bool(dataset.recordings))
    with settings.logger.run(settings.folder or Path(), shown) as tracked:
        result, model = experiment.logging_to(tracked.logger).run(settings.told_classifier(), validate=validate)
        if output:
            with output.replacing() as staging:
                model.save(staging / "model")
                write_outputs(result, staging, shown, overrides)
        tracked.log_result(result)
    return Run(result, model)


@contextmanager
def _experiment(
    data: Data, labels: Labels, groups: Labels, given: dict[str, Any], **how: Any
) -> Iterator[tuple[Experiment, Settings]]:
    try:
        settings = Settings(**given)
        settings.told_classifier()
    except ValidationError as error:
        raise ActrecError(f"Invalid settings:\n{first_few(faults_of(error))}") from error
    with source_for(data, labels, groups, settings.rate, regions=settings.regions) as source:
        yield build(source, settings, **how), settings


def _shown(settings: Settings) -> dict[str, Any]:
    shown = {name: str(value) if isinstance(value, Path) else value for name, value in settings}
    others = {
        "trainer": {name: str(x) for name, x in settings.trainer.items()},
        "logger": type(settings.logger).__name__,
    }
    others["regions"] = str(settings.regions or "")
    return describe(shown | others | {"transfer": settings.transfer and str(settings.transfer)})


def check(data: Data, labels: Labels = None, *, groups: Labels = None, **settings: Any) -> Overview:
    """What the data holds, what is wrong with it, and what `train` will cost."""
    with _experiment(data, labels, groups, settings) as (experiment, chosen):
        return overview(experiment, chosen.told_classifier())


def train(data: Data, labels: Labels = None, *, groups: Labels = None, **settings: Any) -> Run:
    """Score on held-out videos, and make the model. `output_dir` gets it, and the report."""
    with _experiment(data, labels, groups, settings) as (experiment, chosen):
        return run(experiment, chosen, _shown(chosen))


def fit(data: Data, labels: Labels = None, *, groups: Labels = None, **settings: Any) -> Recognizer:
    """The model that `train` makes, without the time that scoring takes."""
    with (
        _experiment(data, labels, groups, settings, scored=False) as (experiment, chosen),
        chosen.logger.run(chosen.folder or Path(), _shown(chosen)) as tracked,
    ):
        return experiment.logging_to(tracked.logger).fit(chosen.told_classifier())


def evaluate(
    model: Recognizer | StrPath,
    data: Data,
    labels: Labels = None,
    *,
    groups: Labels = None,
    rate: float | None = None,
    regions: Regions | None = None,
    output_dir: StrPath | None = None,
) -> Result:
    """Score a model, or the one saved in a folder, on new videos. `output_dir` gets the report."""
    shown = {} if isinstance(model, Recognizer) else {"model": str(model)}
    model = model if isinstance(model, Recognizer) else Recognizer.load(model)
    with source_for(
        data, labels, groups, rate, array_rate=model.reader.rate or RATE, regions=regions, **model.table_settings
    ) as source:
        output = _checked_output(
            None if output_dir is None else Path(output_dir).expanduser(),
            "evaluation",
            (source.root,),
            timelines=isinstance(source, Table),
        )
        result = assess(model, source)
        if output:
            with output.replacing() as staging:
                write_outputs(result, staging, shown | {"data": str(source.root)}, [])
    return result


def _first_split(experiment: Experiment) -> tuple[Any, list[Any], dict[str, Any]]:
    """Its fitted branches, its training and then its test clips, and a DataModule's arguments for those."""
    experiment.check()
    experiment.prepare()
    fitted = experiment.fitted_branches((split := experiment.checked_videos.dataset.splits[0]).train)
    fitter, task = fitted.fitter, fitted.fitter.task
    clips = [*fitter.clips, *experiment.checked_videos.readable(split.test)]
    targets = task.targets(clip.labels for clip in clips)
    arguments = {
        "targets": targets if task.multi_label else targets.argmax(1),
        "held_out": fitter.folds[0] if fitter.folds else np.empty(0),
        "tested": range(len(fitter.clips), len(clips)),
        "classes": task.classes,
        "seed": experiment.seed,
    }
    return fitted, clips, arguments


def descriptor_data(
    data: Data, labels: Labels = None, *, groups: Labels = None, **settings: Any
) -> DescriptorDataModule:
    """The first split's cached descriptors, for a Trainer of your own, with the fitted `encoder`."""
    with _experiment(data, labels, groups, settings | {"cache_descriptors": True}, cut_for="this DataModule") as (
        experiment,
        _,
    ):
        (_, [(encoder, store, *_), *_], _), clips, arguments = _first_split(experiment)
        return DescriptorDataModule(StoredVideos(store, clips), encoder=encoder, **arguments)


def vector_data(data: Data, labels: Labels = None, *, groups: Labels = None, **settings: Any) -> VectorDataModule:
    """The first split's vectors, for a Trainer of your own."""
    with _experiment(data, labels, groups, settings, cut_for="this DataModule") as (experiment, _):
        (fitter, branches, _), clips, arguments = _first_split(experiment)
        return VectorDataModule(fitter.vectors(branches, clips), **arguments)
