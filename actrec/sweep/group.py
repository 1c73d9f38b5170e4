"""The configurations of a sweep that share their vectors. Each one's trial on each split is an entry in the cache."""

from collections.abc import Collection, Mapping, Sequence
from functools import cached_property, partial
from pathlib import Path

from torch import Tensor

from actrec.cache.fitted import cached_tensors, is_whole, store_tensors
from actrec.cache.store import make_key
from actrec.classifiers.base import Classifier, Tested, TrainingSet
from actrec.classifiers.hybrid import HybridClassifier
from actrec.classifiers.svm import LinearSVM
from actrec.core.errors import FAILURES, ActrecError, cause_of_failure
from actrec.core.progress import progress_bar
from actrec.core.share import JobShare
from actrec.datasets.base import Split
from actrec.sweep.trials import Compute, TrialRunner, stacks
from actrec.training.experiment import Experiment

BASELINE = -1
VERSION = 2


class VectorGroup:
    """Configurations that read the same vectors.

    `classifiers` are by the configurations' numbers. The linear SVM joins them, as the `BASELINE`.

    `extras` stand for the experiment's Trainer and end-to-end settings, if it has any.
    """

    def __init__(
        self, experiment: Experiment, classifiers: Mapping[int, Classifier], extras: Sequence[object] = ()
    ) -> None:
        self.experiment, self.classifiers = experiment, {**classifiers, BASELINE: LinearSVM()}
        self._extras = extras
        self._splits = experiment.checked_videos.dataset.splits
        self._cache = next(iter(experiment.extractions.values())).cache
        self._keys = {number: make_key(classifier.key) for number, classifier in self.classifiers.items()}

    @cached_property
    def _data_keys(self) -> dict[int, str]:
        """For each split. The test videos are a part of it, and their labels are not."""
        keys = {}
        for split in self._splits:
            fitter, parts, _ = self.experiment.fitted_branches(split.train)
            tested = [clip.digest for clip in self.experiment.checked_videos.readable(split.test)]
            keys[split.number] = make_key(VERSION, fitter.training_key(parts), tested, *self._extras)
        return keys

    def _path(self, split: Split, key: str) -> Path:
        return self._cache.path("trials", make_key(self._data_keys[split.number], key))

    def _load(self, split: Split) -> tuple[TrainingSet, Tensor]:
        fitter, parts, _ = self.experiment.fitted_branches(split.train)
        return fitter.training_set(parts), fitter.vectors(parts, self.experiment.checked_videos.readable(split.test))

    def _remember(self, split: Split, key: str, compute: Compute) -> dict[str, Tensor]:
        return cached_tensors(
            self._cache, self._cache.path("reduced", make_key(self._data_keys[split.number], key)), compute
        )

    def _stack_size(self, classifier: HybridClassifier) -> int:
        dataset = self.experiment.checked_videos.dataset
        n_inputs = classifier.most_inputs(len(self._splits[0].train), self.experiment.n_features)
        size = classifier.stack_size(n_inputs, len(dataset.task.classes), self.experiment.device)
        return max(size // classifier.n_models, 1)

    def _run(self, runner: TrialRunner, stack: Sequence[Classifier], split: Split) -> list[Tested | str]:
        """What cannot train as a stack is fitted as in a single run."""
        experiment, found = self.experiment, list[Tested | str]()
        hybrids = [each for each in stack if isinstance(each, HybridClassifier) and each.stacks(experiment.trainer)]
        if hybrids and not experiment.end_to_end:
            return runner.run(hybrids)
        for classifier in stack:
            try:
                found.append(experiment.test(classifier, split, validate=True))
            except FAILURES as error:
                found.append(cause_of_failure(error))
        return found

    def train(self, share: JobShare, *, failed: Collection[int] = ()) -> dict[int, str]:
        """Run those of a share of the trials that the cache lacks. Return why configurations failed, by number."""
        experiment, causes = self.experiment, {}
        wanted = {self._keys[number]: each for number, each in self.classifiers.items() if number not in failed}
        for key, classifier in wanted.items():
            try:
                experiment.check_memory(classifier)
            except ActrecError as error:
                causes[key] = str(error)
        groups = stacks((each for key, each in wanted.items() if key not in causes), self._stack_size)
        if share.total > 1:  # dealt out from the largest down, the shares are about even
            groups.sort(key=lambda stack: -len(stack) * stack[0].memory_needed(len(self._splits[0].train), 4096))
        work: dict[int, list[list[Classifier]]] = {split.number: [] for split in self._splits}
        for stack, split in share.of([(stack, split) for stack in groups for split in self._splits]):
            if missing := [each for each in stack if not is_whole(self._path(split, make_key(each.key)))]:
                work[split.number].append(missing)
        total = sum(len(stack) for own in work.values() for stack in own)
        with progress_bar(total=total, title="Sweeping", unit="trial", smoothing=0, disable=not total) as bar:
            for split in self._splits:
                remember = partial(self._remember, split)
                runner = TrialRunner(
                    partial(self._load, split), seed=experiment.seed, device=experiment.device, remember=remember
                )
                for stack in work[split.number]:
                    for classifier, trial in zip(stack, self._run(runner, stack, split), strict=True):
                        if isinstance(trial, Tested):
                            store_tensors(self._cache, self._path(split, make_key(classifier.key)), trial.tensors())
                        else:
                            causes[make_key(classifier.key)] = trial
                    bar.update(len(stack))
        return {number: causes[key] for number, key in self._keys.items() if key in causes}

    def trials(self, number: int) -> list[Tested]:
        def vanished() -> dict[str, Tensor]:
            raise ActrecError(f"A trial is no longer whole in {self._cache.root}. Run the command again.")

        paths = (self._path(split, self._keys[number]) for split in self._splits)
        return [Tested.restored(cached_tensors(self._cache, path, vanished)) for path in paths]

    def trial_key(self, number: int) -> str:
        return make_key(list(self._data_keys.values()), self._keys[number])
