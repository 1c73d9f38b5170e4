"""A sweep's results: a row for each configuration, the winners, and the paper's ranking."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import groupby
from statistics import fmean
from typing import NamedTuple

N_TOP = 5


@dataclass(frozen=True, kw_only=True)
class Row:
    """One configuration's scores.

    `settings` are those that the sweep varies. `contest` numbers the validation sets: rows compete only within one.

    Rows with one `trial` are the same fit under other settings. The sequences hold a value for each split, and `svm`
    the baseline's validation and test scores.
    """

    number: int
    settings: Mapping[str, str]
    contest: int
    dataset: str
    trial: str = ""
    val_scores: Sequence[float] = ()
    val_losses: Sequence[float] = ()
    test_scores: Sequence[float] = ()
    test_score: float = math.nan
    svm: tuple[float, float] = field(default=(math.nan, math.nan))
    error: str = ""

    @property
    def val_score(self) -> float:
        return fmean(self.val_scores or [math.nan])

    @property
    def gains(self) -> tuple[float, float]:
        """Over the SVM on the same vectors, in percent of its score: on validation and on test videos."""
        val, test = (
            100 * (own / (svm or math.nan) - 1)
            for own, svm in zip((self.val_score, self.test_score), self.svm, strict=True)
        )
        return val, test

    @property
    def label(self) -> str:
        return " ".join(f"{key}={value}" for key, value in self.settings.items()) or "the one configuration"


def _ranked(rows: Sequence[Row], figures: Callable[[Row], tuple[float, float]]) -> list[Row]:
    """By the score, then the loss, then their order. A row with no loss, such as an SVM's, keeps its place in a tie."""

    def score(row: Row) -> float:
        return math.inf if math.isnan(own := figures(row)[0]) else -round(own, 3)

    ranked = []
    for _, group in groupby(sorted(rows, key=score), score):
        tied = [(figures(row)[1], row) for row in group]
        by_loss = iter(sorted((pair for pair in tied if not math.isnan(pair[0])), key=lambda pair: pair[0]))
        ranked += [row if math.isnan(loss) else next(by_loss)[1] for loss, row in tied]
    return ranked


def contests(rows: Sequence[Row]) -> list[list[Row]]:
    """The rows that have scores, by contest."""
    finished = [row for row in rows if not row.error]
    return [[row for row in finished if row.contest == each] for each in sorted({row.contest for row in finished})]


def winners(rivals: Sequence[Row]) -> list[Row]:
    """One for each split, by its own validation videos: another split's include this one's test videos."""

    def winner(split: int) -> Row:
        return _ranked(rivals, lambda row: (row.val_scores[split], row.val_losses[split]))[0]

    return list(map(winner, range(len(rivals[0].val_scores))))


def top(rivals: Sequence[Row]) -> list[Row]:
    """The best rows, by mean validation score. Configurations that are one and the same, as at depth 1, count once."""
    distinct: dict[str, Row] = {}
    for row in _ranked(rivals, lambda row: (row.val_score, fmean(row.val_losses))):
        distinct.setdefault(row.trial, row)
    return list(distinct.values())[:N_TOP]


class Ranked(NamedTuple):
    settings: Mapping[str, str]
    val_gain: float
    test_gain: float


def ranking(rows: Sequence[Row]) -> list[Ranked]:
    """The paper's: by mean relative gain over the SVM on test videos, across the data sets. It chooses nothing."""
    methods: dict[tuple[tuple[str, str], ...], list[Row]] = {}
    for row in rows:
        method = tuple(item for item in row.settings.items() if item[0].partition(".")[0] != "dataset")
        methods.setdefault(method, []).append(row)
    means = [
        Ranked(dict(key), *map(fmean, zip(*(row.gains for row in own), strict=True))) for key, own in methods.items()
    ]
    return sorted((each for each in means if not math.isnan(each.test_gain)), key=lambda each: -each.test_gain)


Cell = str | int | float | None


def _figures(*values: float) -> list[Cell]:
    return [None if math.isnan(value) else round(value, 3) for value in values]


def sweep_table(rows: Sequence[Row]) -> list[list[Cell]]:
    """The heading, then the rows."""
    won = {row.number for rivals in contests(rows) for row in winners(rivals)}
    table: list[list[Cell]] = []
    for row in rows:
        named = {"number": row.number, "dataset": row.dataset, **row.settings}
        figures = _figures(row.val_score, row.test_score, *row.gains)
        table.append([*named.values(), *figures, int(row.number in won), row.error])  # type: ignore[list-item]
    return [[*named, "val_score", "test_score", "val_gain", "test_gain", "winner", "error"], *table]


def ranking_table(rows: Sequence[Row]) -> list[list[Cell]]:
    ranked = ranking(rows)
    heading: list[Cell] = ["rank", *(ranked[0].settings if ranked else ()), "val_gain", "test_gain"]
    return [heading, *([rank, *each.settings.values(), *_figures(*each[1:])] for rank, each in enumerate(ranked, 1))]
