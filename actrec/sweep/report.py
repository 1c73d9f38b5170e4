"""A sweep's results as the terminal summary, sweep.csv, ranking.csv and report.html."""

from base64 import b64encode
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from actrec.core.errors import first_few
from actrec.core.spreadsheet import as_csv
from actrec.evaluation.outputs import render, write_texts
from actrec.evaluation.results import Result
from actrec.sweep.plan import BEFORE_THE_FOLDS
from actrec.sweep.table import N_TOP, Row, ranking, ranking_table, sweep_table, top, winners


class Contest(NamedTuple):
    """Rows that compete. `result` is that of each split's winner, and `folder` holds it, within the sweep's."""

    rivals: Sequence[Row]
    result: Result
    folder: Path
    pictures: Mapping[str, bytes]

    @property
    def name(self) -> str:
        """The data set, with any swept settings that set these rows apart."""
        own = [f"{key}={value}" for key, value in self.rivals[0].settings.items() if key in BEFORE_THE_FOLDS[1:]]
        return " ".join([self.result.dataset, *own])


def _shown(row: Row) -> str:
    return f"  {row.number:6} {row.val_score:10.1f} {row.test_score:6.1f}  {row.label}"


def sweep_summary(rows: Sequence[Row], contests: Sequence[Contest]) -> str:
    lines = []
    for contest in contests:
        rivals, result, first = contest.rivals, contest.result, winners(contest.rivals)[0]
        lines += [f"{contest.name}: {len(rivals)} configurations, the best on validation videos first"]
        lines += ["  number validation   test", *map(_shown, top(rivals))]
        lines += [
            f"  The winner's {result.task.metric} is {result.score:.1f} %, and the linear SVM's {first.svm[1]:.1f} %."
        ]
        lines += [f"  {note}" for note in result.data_notes]
    if failed := [f"{row.number} ({row.label}): {row.error}" for row in rows if row.error]:
        lines += [f"Failed: {len(failed)} of {len(rows)}", first_few(failed, limit=10)]
    return "\n".join(lines)


def write_report(rows: Sequence[Row], contests: Sequence[Contest], folder: Path) -> None:
    for contest in contests:
        for name, picture in contest.pictures.items():
            (folder / contest.folder / f"{name}.png").write_bytes(picture)
    helpers = {"top": top, "winners": winners, "base64": lambda data: b64encode(data).decode()}
    page = render("sweep.html.jinja", rows=rows, contests=contests, ranked=ranking(rows)[:N_TOP], **helpers)
    write_texts(
        folder,
        {"report.html": page, "ranking.csv": as_csv(ranking_table(rows)), "sweep.csv": as_csv(sweep_table(rows))},
    )
