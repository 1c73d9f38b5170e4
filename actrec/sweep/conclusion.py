"""The end of a sweep: each configuration's files and W&B run, the winners' models, and the report."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from statistics import fmean

from actrec.core.errors import ActrecError
from actrec.core.progress import progress_bar
from actrec.evaluation.loggers import Tracker
from actrec.evaluation.outputs import metrics_json, write_outputs
from actrec.evaluation.results import SplitResult
from actrec.sweep.group import BASELINE, VectorGroup
from actrec.sweep.plan import Configuration, Plan
from actrec.sweep.plots import pictures
from actrec.sweep.report import Contest, sweep_summary, write_report
from actrec.sweep.table import Row, contests, ranking_table, sweep_table, winners


@dataclass(frozen=True)
class Conclusion:
    """The end of a sweep: its files, tables and winner.

    `group_of` rebuilds a configuration's group, so that only one need be in memory at a time.
    """

    plan: Plan
    group_of: Callable[[Configuration], VectorGroup]
    tracker_of: Callable[[Configuration], Tracker]
    _rows: dict[int, Row] = field(default_factory=dict)

    def _tracker(self, configuration: Configuration, name: str) -> Tracker:
        return self.tracker_of(configuration).named(name, self.plan.folder.name)

    def _blank(self, configuration: Configuration) -> Row:
        settings, dataset = self.plan.varied(configuration), configuration.settings["dataset"]
        number, name = configuration.number, Path(dataset["root"]).name
        return Row(number=number, settings=settings, contest=self.plan.contest(configuration), dataset=name)

    def record(self, vector_group: VectorGroup, failed: Mapping[int, str]) -> None:
        """Write the files of a group's configurations, and log them, unless an earlier run into this folder did."""
        svm = self._scored(vector_group, BASELINE) if BASELINE not in failed else None
        finished = [
            self.plan.configurations[number] for number in sorted(vector_group.classifiers.keys() - {*failed, BASELINE})
        ]
        for configuration in progress_bar(finished, title="Writing results", unit="configuration", delay=2):
            number, overrides, settings = configuration
            trials = vector_group.trials(number)
            result = vector_group.experiment.result(trials)
            row = replace(
                self._blank(configuration),
                trial=vector_group.trial_key(number),
                test_score=result.score,
                val_scores=[trial.val_score for trial in trials],
                val_losses=[trial.val_loss for trial in trials],
                test_scores=list(result.split_scores.values()),
            )
            self._rows[number] = row = replace(row, svm=svm or row.svm)
            metrics = (folder := self.plan.folder / str(number)) / "metrics.json"
            if not (metrics.exists() and metrics.read_bytes() == metrics_json(result, settings, overrides).encode()):
                with self._tracker(configuration, f"{number} {row.label}").run(folder, settings) as run:
                    run.log_result(result, val_score=row.val_score, val_gain=row.gains[0], test_gain=row.gains[1])
                with self.plan.output_of(number).replacing() as staging:
                    write_outputs(result, staging, settings, overrides)

    @staticmethod
    def _scored(vector_group: VectorGroup, number: int) -> tuple[float, float]:
        trials = vector_group.trials(number)
        return fmean(each.val_score for each in trials), vector_group.experiment.result(trials).score

    def _crown(self, rivals: Sequence[Row], staging: Path) -> Contest:
        """Save the first split's winner as a model, beside the scores of each split's winner."""
        chosen, splits = winners(rivals), list[SplitResult]()
        for index, row in reversed(list(enumerate(chosen))):  # the first last, whose group the model needs
            vector_group = self.group_of(configuration := self.plan.configurations[row.number])
            tested = vector_group.trials(row.number)
            if not index:  # on a GPU a stack rounds differently, and the predictions must be the saved model's
                tested[0] = vector_group.experiment.test(
                    vector_group.classifiers[row.number], vector_group.experiment.checked_videos.dataset.splits[0]
                )
            result = vector_group.experiment.result(tested)
            how = (
                "was best on validation videos" if row.val_score >= 0 else "came first, with too few videos to validate"
            )
            split, choice = result.splits[index], f"Configuration {row.number} ({row.label}) {how}."
            splits.insert(0, split._replace(notes=[choice, *split.notes]))
        recognizer, last_notes = vector_group.experiment.model(vector_group.classifiers[configuration.number])
        result = replace(result, splits=splits, notes=[*result.notes, *last_notes])
        within = self.plan.winner_folder(rivals[0].contest)
        recognizer.save((folder := staging / within) / "model")
        write_outputs(result, folder, configuration.settings, configuration.overrides, report="winner.html")
        return Contest(rivals, result, within, pictures(rivals))

    def conclude(self, failures: Mapping[int, str]) -> str:
        """Return the summary."""
        for number, cause in failures.items():
            self._rows[number] = replace(self._blank(self.plan.configurations[number]), error=cause)
        rows, folder = [self._rows[number] for number in sorted(self._rows)], self.plan.folder
        with self.plan.output().replacing() as staging:
            crowned = [self._crown(rivals, staging) for rivals in contests(rows)]
            write_report(rows, crowned, staging)
        numbered = {int(path.name) for path in folder.iterdir() if path.name.isdecimal()}
        for number in numbered - {row.number for row in rows if not row.error}:
            self.plan.output_of(number).clear()  # an earlier sweep's
        if not crowned:
            raise ActrecError(f"No configuration finished.\n{sweep_summary(rows, crowned)}")
        shared = self.plan.shared_settings()
        with self._tracker(self.plan.configurations[0], "summary").run(folder, shared, job_type="summary") as run:
            images = {
                (each.folder / name).as_posix(): folder / each.folder / f"{name}.png"
                for each in crowned
                for name in each.pictures
            }
            run.log_sweep({"sweep": sweep_table(rows), "ranking": ranking_table(rows)}, images)
        models = [f"Model:  {folder / each.folder / 'model'}" for each in crowned]
        return "\n".join(
            [
                sweep_summary(rows, crowned),
                f"Table:  {folder / 'sweep.csv'}",
                f"Report: {folder / 'report.html'}",
                *models,
            ]
        )
