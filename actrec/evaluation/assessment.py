"""Scoring a saved model on labelled videos."""

from dataclasses import replace

from actrec.core.errors import ActrecError, VideoError, first_few
from actrec.core.task import Task
from actrec.datasets.base import Clip, Dataset, Source, Split
from actrec.datasets.checked import check_readable, inspect_all
from actrec.datasets.own import OwnSource, own_dataset
from actrec.evaluation.results import Outcome, Result, SplitResult
from actrec.model.described import NO_MOTION
from actrec.model.marks import marks
from actrec.model.recognizer import Recognizer, Scored
from actrec.video.reader import rate_note


def _to_score(source: Source, suffixes: tuple[str, ...]) -> Dataset:
    """Its splits' test clips are those to score. A user's videos are all scored, unless they come with a split."""
    if not isinstance(source, OwnSource):
        return source.read(suffixes)
    train, test = listing = source.listing(suffixes)
    notes = [f"The data has a split, so its {len(train)} training videos are left out."] * bool(train and test)
    scored = test or train
    return own_dataset(
        source.name, replace(listing, train=scored, test=scored).noting(*notes), [Split(1, scored, scored)]
    )


def assess(model: Recognizer, source: Source) -> Result:
    """As a run scores its test videos: an unreadable one counts as wrong, and a still one stays in."""
    extractor = model.branches[0].features.base
    dataset = _to_score(source, extractor.suffixes)
    clips, notes = list(dict.fromkeys(clip for split in dataset.splits for clip in split.test)), list[str]()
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
    if small := [clip.path.name for clip, answer in scored.items() if answer.doubt not in (None, NO_MOTION)]:
        notes.append(f"Videos whose motion is too small in the frame: {len(small)}, such as {small[0]}. Crop them.")
    metric = "mAP" if model.multi_label else dataset.metric
    task = Task(classes=model.classes, metric=metric, multi_label=model.multi_label, background=dataset.background)

    def outcome(clip: Clip) -> Outcome:
        return Outcome.of(clip, task, scored[clip].scores if clip in scored else ())

    return Result(
        dataset=dataset.name,
        task=task,
        splits=[SplitResult(number, None, list(map(outcome, test)), {}) for number, _, test in dataset.splits],
        skipped={clip.name: cause for clip, cause in causes.items()},
        motionless=[clip.name for clip, answer in scored.items() if answer.doubt == NO_MOTION],
        data_notes=[*dataset.notes, *rate_note(infos, model.reader)],
        notes=notes,
    )
