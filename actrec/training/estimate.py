"""The time and disk that a run will take, scaled up from a few seconds of the same work on this machine."""

import time
from collections.abc import Mapping, Sequence
from copy import deepcopy
from dataclasses import replace
from itertools import starmap
from typing import NamedTuple

import numpy as np
import torch

from actrec.cache.descriptors import CHUNK_ROWS, DescriptorStore
from actrec.cache.store import Cache
from actrec.core.descriptors import Descriptors
from actrec.core.scratch import temporary_folder
from actrec.core.threads import single_threaded_pool
from actrec.encoders.base import Encoder
from actrec.extraction.filling import expected_rows
from actrec.extraction.workers import one_opencv_thread
from actrec.features.base import BatchExtractor
from actrec.features.outline import RECORDING_WINDOW
from actrec.training.experiment import Experiment
from actrec.training.mirroring import possible_fits
from actrec.training.recordings import RecordingExperiment
from actrec.video.file import VideoFile
from actrec.video.info import VideoInfo

SAMPLED_CLIPS = 10
SAMPLED_SECONDS = 3
SAMPLED_ROWS = 16384
RECORDING_PASSES = 3  # over the descriptors: for the axes, the cells and the bouts
WINDOWS_A_SECOND = 3  # there are ten, but each costs less than a video's vector


class Estimate(NamedTuple):
    """Seconds of extraction, and of fitting encoders and encoding; bytes of descriptors, and of vectors."""

    extraction: float = 0
    encoding: float = 0
    descriptors: float = 0
    vectors: float = 0


def _snippet(video: VideoFile, info: VideoInfo, seconds: float = SAMPLED_SECONDS) -> tuple[VideoFile, VideoInfo]:
    length = min(max(round(seconds * info.rate), 1), info.frames)
    part = range(first := (info.frames - length) // 2, first + length)
    offset = video.span.start if video.span else 0
    span = range(offset + part.start, offset + part.stop)
    return VideoFile(video.path, span=span, rate=video.rate, region=video.region), info.part(part)


def _frames(store: DescriptorStore, infos: Sequence[VideoInfo]) -> int:
    return sum(store.reader.length(info, version.stride) for info in infos for version in store.features.versions)


def _rows(store: DescriptorStore, infos: Sequence[VideoInfo]) -> int:
    return sum(expected_rows(store, info, version) for info in infos for version in store.features.versions)


def _time_extraction(store: DescriptorStore, snippets: Mapping[VideoFile, VideoInfo]) -> float:
    """Seconds a frame, on one thread. The first frames go untimed, since they load or compile the code."""
    first, info = next(iter(snippets.items()))
    replace(store, thinning=2).complete(_snippet(first, info, seconds=1)[0])
    start = time.perf_counter()
    for snippet in snippets:
        store.complete(snippet)
    return (time.perf_counter() - start) / _frames(store, list(snippets.values()))


def _time_encoder(
    unfitted: Encoder, store: DescriptorStore, sample: Descriptors, n_classes: int, device: torch.device
) -> tuple[float, float, float]:
    """Seconds, on one thread, for each row fitted on, each row encoded, and each vector."""
    picks = np.arange(SAMPLED_ROWS if len(sample.values) > CHUNK_ROWS // 8 else len(sample.values))
    rows = Descriptors(*(array[picks % len(array)] for array in sample))
    encoder, marks = deepcopy(unfitted), [time.perf_counter()]
    targets = picks[:, None] % n_classes == np.arange(n_classes)
    encoder.fit(rows, store.features.base.channels, seed=0, device=device, targets=targets)
    for chunks in ([], [rows], []):
        encoder(chunks).cpu()
        marks.append(time.perf_counter())
    fitting, encoding, finishing = np.diff(marks)
    return fitting / len(picks), encoding / len(picks), finishing


def _estimate(experiment: Experiment, name: str, scratch: Cache) -> Estimate:
    extraction, encoder = experiment.extractions[name], experiment.encoders[name]
    checked_videos, dataset = experiment.checked_videos, experiment.checked_videos.dataset
    reader, infos = checked_videos.reader(dataset.training_sets[-1]), checked_videos.readable_infos(dataset.videos)
    window = RECORDING_WINDOW if dataset.recordings else None
    cached = DescriptorStore(extraction.cache, extraction.features, reader, extraction.precision, window=window)
    store, every = replace(cached, cache=scratch), list(infos.items())
    snippets = dict(_snippet(*every[index * len(every) // SAMPLED_CLIPS]) for index in range(SAMPLED_CLIPS))
    per_frame = _time_extraction(store, snippets)
    sample = store.sample(list(snippets), SAMPLED_ROWS, seed=0).descriptors
    if not len(sample.values):
        return Estimate(per_frame * _frames(store, list(infos.values())) / experiment.workers)
    density = sum(map(store.count, snippets)) * len(store.features.versions) / len(store.features.views)
    density /= max(_rows(store, list(snippets.values())), 1)
    stores = [replace(cached, reader=own) for own in set(map(checked_videos.reader, dataset.training_sets))]
    to_do = [(own, [info for video, info in every if own.missing(video)]) for own in stores]
    rows, n_classes = density * _rows(store, list(infos.values())), len(dataset.task.classes)

    # For each model, if plain views are chosen.
    refits = experiment.fitter(dataset.training_sets[0]).refits_encoders
    every_fit = possible_fits(extraction.features, published=dataset.published, refits=refits)
    made = [every_fit[0], *[fit for fit in every_fit if fit.without_first_fold][:1]]
    encoded = [features for fit in made for features in fit.features]
    fits, vectors, passes = len(made), len(encoded), sum(len(each.views) / len(each.versions) for each in encoded)
    per_fitted, per_row, per_vector = _time_encoder(encoder, store, sample, n_classes, experiment.device)
    model = (
        fits * min(rows, encoder.n_samples) * per_fitted + passes * rows * per_row + vectors * len(every) * per_vector
    )
    on_gpu = experiment.device.type == "cuda"
    extractors = 1 if on_gpu and isinstance(extraction.features, BatchExtractor) else experiment.workers
    n_models, vector_bytes = (
        len(dataset.models),
        4 * vectors * len(every) * encoder.max_size(store.features.base.channels, n_classes),
    )
    if isinstance(experiment, RecordingExperiment):
        n_models, seconds = experiment.n_reductions, sum(info.seconds for info in infos.values())
        model = (
            min(rows, encoder.n_samples) * per_fitted
            + RECORDING_PASSES * rows * per_row
            + WINDOWS_A_SECOND * seconds * per_vector
        )
        vector_bytes = experiment.vector_bytes // n_models // len(experiment.extractions)
    return Estimate(
        per_frame * sum(starmap(_frames, to_do)) / extractors,
        n_models * model / (1 if on_gpu else experiment.workers),
        extraction.keeps_descriptors * density * sum(starmap(_rows, to_do)) * store.form.dtype.itemsize,
        n_models * vector_bytes,
    )


def estimate(experiment: Experiment) -> Estimate:
    """Descriptors that are already cached do not count."""
    with temporary_folder() as folder, one_opencv_thread(), single_threaded_pool(1) as pool:
        each = pool.map(lambda name: _estimate(experiment, name, Cache(folder)), experiment.extractions)
        return Estimate(*map(sum, zip(*each, strict=True)))
