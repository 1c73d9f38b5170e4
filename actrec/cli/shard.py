"""One job of a multirun: a share of one phase, for every configuration."""

import json
import multiprocessing
from collections.abc import Mapping
from functools import lru_cache
from pathlib import Path
from typing import Any

lazy import torch

from actrec.cli.config import Builder
from actrec.cli.extract import extract
from actrec.core.errors import FAILURES, ActrecError, cause_of_failure
from actrec.core.hardware import available_cores
from actrec.core.ownership import PRIVATE
from actrec.core.share import WHOLE, JobShare
from actrec.evaluation.loggers import as_tracker
from actrec.evaluation.results import MAIN
from actrec.sweep.plan import Configuration, Plan
lazy from actrec.sweep.conclusion import Conclusion
lazy from actrec.sweep.group import VectorGroup

FAILED_FILE = f"{PRIVATE}/failures.json"
A_SWEEP = "a sweep"


def write_failures(plan: Plan, failures: Mapping[int, str]) -> None:
    (plan.folder / FAILED_FILE).write_text(json.dumps(failures))


def _read_failures(plan: Plan) -> dict[int, str]:
    path = plan.folder / FAILED_FILE
    return {int(number): cause for number, cause in json.loads(path.read_bytes()).items()} if path.exists() else {}


def validate(plan: Plan, command: str) -> None:
    """Refuse any wrong setting, root or weights in the sweep. The jobs' device and memory may not be this host's."""
    builders = [Builder(each.settings | {"device": "cpu"}) for each in plan.configurations]
    for builder in builders if command == "train" else ():
        builder.build("logger")
    leaders = [builders[members[0].number] for members in plan.vector_groups]
    classifiers = [builder.classifier() for builder in builders] if command == "train" else []
    for builder, members in zip(leaders, plan.vector_groups, strict=True):
        _ = builder.source, builder.settings if classifiers else builder.input_settings
        builder.check_device(members[0].settings["device"])
    Builder.check(*builders)
    for builder, members in zip(leaders, plan.vector_groups, strict=True):
        if classifiers:
            (experiment := builder.experiment(cut_for=A_SWEEP)).check(*(classifiers[each.number] for each in members))
            plan.check_folders(members, experiment.checked_videos.dataset.files)
        else:
            builder.extractions()[MAIN].checked_videos.check()


class Shard:
    """One job's share of a multirun.

    `neighbours` jobs run on this host at once. They divide its workers, and take its GPUs in turn.
    """

    def __init__(self, *, folder: str, number: int, total: int, neighbours: int, threads: int) -> None:
        self._plan, self._share, self._neighbours = Plan.load(Path(folder)), JobShare(number, total), neighbours
        if threads:
            torch.set_num_threads(threads)
        self._group = lru_cache(1)(self._new_group)

    def _builder(self, configuration: Configuration) -> Builder:
        settings = configuration.settings
        workers = settings["workers"] or max(available_cores() // self._neighbours, 1)
        return Builder(settings | {"workers": workers}, gpu=self._share.number)

    def _new_group(self, index: int) -> VectorGroup:
        first, *_ = members = self._plan.vector_groups[index]
        classifiers = {each.number: Builder(each.settings).classifier() for each in members}
        extras = [each for each in (first.trainer_arguments, first.settings["end_to_end"]) if each]
        return VectorGroup(self._builder(first).experiment(cut_for=A_SWEEP), classifiers, extras)

    def extract(self, phase: str) -> Any:
        share = self._share if phase == "extract" else WHOLE
        summaries = [extract(self._builder(vector_group[0]), share) for vector_group in self._plan.vector_groups]
        return {} if phase == "extract" else "\n".join(dict.fromkeys(summaries))

    def _work(self, phase: str, vector_group: VectorGroup, index: int, failed: Mapping[int, str]) -> dict[int, str]:
        share = self._share
        if phase == "encode":
            vector_group.experiment.encode(share)
            return {}
        vector_group.experiment.prepare(share if phase == "extract" else WHOLE)
        # Groups with few stacks would otherwise all fall to the first job.
        turned = JobShare((share.number + index) % share.total, share.total)
        return {} if phase == "extract" else vector_group.train(turned, failed=failed)

    def train(self, phase: str) -> Any:
        """Return why configurations failed, by number, or at the end the summary."""
        plan, failures = self._plan, _read_failures(self._plan)
        conclusion = self._conclusion() if phase == "conclude" else None
        for index, members in enumerate(plan.vector_groups):
            numbers = {each.number for each in members}
            failed = {number: cause for number, cause in failures.items() if number in numbers}
            try:
                if not numbers <= failed.keys():
                    failed |= self._work(phase, self._group(index), index, failed)
            except FAILURES as error:
                failed = dict.fromkeys(numbers, cause_of_failure(error))
            failures |= {number: failed[number] for number in numbers & failed.keys()}
            if conclusion and not numbers <= failed.keys():
                conclusion.record(self._group(index), failed)
        return conclusion.conclude(failures) if conclusion else failures

    def _conclusion(self) -> Conclusion:
        def group_of(configuration: Configuration) -> VectorGroup:
            vector_group = self._group(
                next(index for index, own in enumerate(self._plan.vector_groups) if configuration in own)
            )
            vector_group.experiment.prepare()
            return vector_group

        return Conclusion(self._plan, group_of, lambda each: as_tracker(Builder(each.settings).build("logger")))


def run(command: str, phase: str, **shard: Any) -> Any:
    """An error that the user can put right is returned, for the sweeper to print without a traceback."""
    multiprocessing.set_start_method("spawn", force=True)  # joblib leaves its own, which our workers would not know
    try:
        return getattr(Shard(**shard), command)(phase)
    except (ActrecError, OSError) as error:
        return error
