"""Scoring a saved model on labelled videos."""

from actrec.corpus import check_readable, inspect_all
from actrec.datasets.base import Clip, Source
from actrec.datasets.own import OwnSource
from actrec.errors import ActrecError, VideoError, first_few
from actrec.evaluation.results import Outcome, Result, SplitResult
from actrec.recognizer import Recognizer, Scored
from actrec.task import Task
from actrec.transfer import marks


def _test_clips(source: Source, suffixes: tuple[str, ...]) -> tuple[str, list[Clip], list[str]]:
    """The data's name, the clips to score, and a note if those are only a part."""
    if not isinstance(source, OwnSource):
        dataset = source.read(suffixes)
        return dataset.name, list(dataset.splits[0].test), []
    train, test = source.listing(suffixes)
    notes = [f"The data has a split, so its {len(train)} training videos are left out."] if train and test else []
    return source.name, list(test or train), notes


def assess(model: Recognizer, source: Source) -> Result:
    """As a run scores its test videos: an unreadable one counts as wrong, and a still one stays in."""
    extractor = model.branches[0].features.base
    name, clips, notes = _test_clips(source, extractor.suffixes)
    if unknown := sorted({label for clip in clips for label in clip.labels}.difference(model.classes)):
        raise ActrecError(
            f"The model does not know these classes. Rename or remove them:\n{first_few(unknown)}\n"
            f"It knows:\n{first_few(model.classes, limit=20)}"
        )
    infos, causes = inspect_all(clips, extractor)
    check_readable(causes, len(clips))
    answers = dict(zip(infos, model.score_all(list(infos)), strict=True))
    causes |= {clip: str(answer) for clip, answer in answers.items() if isinstance(answer, VideoError)}
    scored = {clip: answer for clip, answer in answers.items() if isinstance(answer, Scored)}
    if seen := [clip.path.name for clip in clips if marks(clip)[0] in model.trained_on]:
        notes.append(
            f"Videos from files that were trained on, which flatter the score: {len(seen)}, such as {seen[0]}."
        )
    several = model.multi_label or any(len(clip.labels) > 1 for clip in clips)
    task = Task(classes=model.classes, metric="mAP" if several else "accuracy", multi_label=model.multi_label)
    outcomes = [Outcome.of(clip, task, scored[clip].scores if clip in scored else ()) for clip in clips]
    return Result(
        dataset=name,
        task=task,
        splits=[SplitResult(1, None, outcomes, {})],
        skipped={clip.name: cause for clip, cause in causes.items()},
        motionless=[clip.name for clip, answer in scored.items() if not answer.shows_motion],
        notes=notes,
    )
