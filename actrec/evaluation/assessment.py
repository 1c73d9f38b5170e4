"""Scoring a saved model on labelled videos."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from actrec.core.errors import ActrecError, VideoError, first_few
from actrec.core.progress import progress_bar
from actrec.core.task import Task
from actrec.datasets.base import Clip, Dataset, Source, Split
from actrec.datasets.checked import check_readable, inspect_all
from actrec.datasets.own import OwnSource, own_dataset
from actrec.datasets.recordings import Recording, classes_overlap, gaps_note, is_timed, recordings_of
from actrec.datasets.stretches import stretches_of
from actrec.datasets.table import Table
from actrec.evaluation.results import Outcome, Result, SplitResult
from actrec.evaluation.timelines import Judged, TimelineResult
from actrec.model.answers import Judgement, Scored
from actrec.model.described import NO_MOTION
from actrec.model.marks import marks
from actrec.model.recognizer import Recognizer
from actrec.video.examining import readable_files
from actrec.video.file import VideoFile
from actrec.video.reader import rate_note


def _to_score(source: Source, suffixes: tuple[str, ...]) -> tuple[Dataset, list[Recording]]:
    """Its splits' test clips are those to score. A user's videos are all scored, unless they come with a split."""
    if not isinstance(source, OwnSource):
        return source.read(suffixes), []
    train, test = listing = source.listing(suffixes)
    notes = [f"The data has a split, so its {len(train)} training videos are left out."] * bool(train and test)
    scored = test or train
    dataset = own_dataset(
        source.name, replace(listing, train=scored, test=scored).noting(*notes), [Split(1, scored, scored)]
    )
    if not (isinstance(source, Table) and not source.cut and is_timed(listing)):
        return dataset, []
    return dataset, [each for each in recordings_of(listing, source.gaps) if each.tested or not test]


def _in_the_models_regions(model: Recognizer, source: OwnSource) -> OwnSource:
    """If the videos are of the size that those were cut from."""
    if not model.places.regions:
        return source
    shapes = {clip.index.info.shape for side in source.listing() for clip in readable_files(side)}
    return replace(source, regions=model.places.regions) if shapes == {model.places.shape} else source


def _judged(
    model: Recognizer, recording: Recording, causes: dict[VideoFile, str]
) -> tuple[list[Judged], dict[Clip, Scored]]:
    """Its timelines and, from the same extraction, its bouts' scores if the model learnt from recordings."""
    stretches = [each for each in stretches_of(recording) if each.tested or not recording.tested]
    try:
        with model.watching([recording.video]) as (watched,):
            judged = [Judged(each, watched.timeline(each.frames)) for each in stretches]
            bouts = [
                bout
                for bout in recording.bouts
                if model.temporal and (bout in recording.tested or not recording.tested)
            ]
            return judged, {bout: Scored(watched.as_clip(recording.span(bout))) for bout in bouts}
    except VideoError as error:
        causes[recording.video] = str(error)
        return [Judged(each, None) for each in stretches], {}


def _notes(model: Recognizer, clips: Sequence[Clip], scored: Mapping[Clip, Scored]) -> list[str]:
    notes = []
    if seen := [clip.path.name for clip in clips if marks(clip)[0] in model.trained_on]:
        notes.append(
            f"Videos from files that were trained on, which flatter the score: {len(seen)}, such as {seen[0]}."
        )
    if small := [clip.path.name for clip, answer in scored.items() if answer.doubt not in (None, NO_MOTION)]:
        notes.append(f"Videos whose motion is too small in the frame: {len(small)}, such as {small[0]}. Give a region.")
    return notes


def assess(model: Recognizer, source: Source) -> Result:
    """As a run scores its test videos: an unreadable one counts as wrong, and a still one stays in."""
    extractor = model.branches[0].features.base
    if isinstance(source, OwnSource) and not source.regions:
        source = _in_the_models_regions(model, source)
    dataset, recordings = _to_score(source, extractor.suffixes)
    clips = list(dict.fromkeys(clip for split in dataset.splits for clip in split.test))
    named = {label for clip in (*clips, *(bout for each in recordings for bout in each.bouts)) for label in clip.labels}
    if unknown := sorted({label for clip in clips for label in clip.labels}.difference(model.classes)):
        raise ActrecError(
            f"The model does not know these classes. Rename or remove them:\n{first_few(unknown)}\n"
            f"It knows:\n{first_few(model.classes, limit=20)}"
        )
    if named.difference(model.classes):  # of the training side alone
        known = set(model.classes)
        recordings = [replace(x, bouts=[bout for bout in x.bouts if known.issuperset(bout.labels)]) for x in recordings]
    infos, causes = inspect_all(clips, extractor)
    check_readable(causes, len(clips))
    judged, scored = list[Judged](), dict[Clip, Scored]()
    for recording in progress_bar(recordings, title="Recordings", unit="recording", disable=len(recordings) < 2):
        own, bouts = _judged(model, recording, causes)
        judged, scored = judged + own, scored | bouts
    left = [clip for clip in clips if clip in infos and not (recordings and model.temporal)]
    answers = dict(zip(left, model.score_all(left), strict=True))
    causes |= {clip: str(answer) for clip, answer in answers.items() if isinstance(answer, VideoError)}
    scored |= {clip: answer for clip, answer in answers.items() if isinstance(answer, Scored)}
    metric = "mAP" if model.multi_label else dataset.metric
    task = Task(classes=model.classes, metric=metric, multi_label=model.multi_label, background=dataset.background)
    several = model.multi_label or classes_overlap(recordings, model.classes)

    def outcome(clip: Clip) -> Outcome:
        scores, familiarity, _ = scored[clip].judgement if clip in scored else Judgement([])
        return Outcome.of(clip, task, scores, refused=familiarity < 1)

    return Result(
        dataset=dataset.name,
        task=task,
        splits=[SplitResult(number, None, list(map(outcome, test)), {}) for number, _, test in dataset.splits],
        timeline=TimelineResult(replace(task, multi_label=several), judged) if judged else None,
        skipped={clip.name: cause for clip, cause in causes.items()},
        motionless=[clip.name for clip, answer in scored.items() if answer.doubt == NO_MOTION],
        data_notes=[
            *dataset.notes,
            *([gaps_note(recordings, model.classes)] if recordings else []),
            *rate_note(infos, model.reader),
        ],
        notes=_notes(model, clips, scored),
    )
