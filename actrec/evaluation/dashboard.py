"""A saved W&B workspace for actrec's runs and sweeps."""

from collections.abc import Sequence
from typing import Any

import wandb
import wandb_workspaces.reports.v2 as panels
import wandb_workspaces.workspaces as workspaces

from actrec.core.errors import ActrecError
from actrec.evaluation.tracking import flat_key

PAPER_SETTINGS = ("classifier.width", "classifier.depth", "classifier.dropout", "classifier.batch_size")
CURVES = ("train_loss", "val_loss", "val_score")


def workspace(
    entity: str, project: str, *, group: str | None = None, settings: Sequence[str] = PAPER_SETTINGS, split: int = 1
) -> workspaces.Workspace:
    """A W&B dashboard for the runs of one `group`, or all. `settings` are the swept ones, and `split` the one whose
    curves to show.
    """
    val, test = panels.SummaryMetric("val_score"), panels.SummaryMetric("test_score")
    axes = [panels.Config(flat_key(setting)) for setting in settings]
    columns = [panels.ParallelCoordinatesPlotColumn(metric=metric) for metric in (*axes, val, test)]
    confusion = panels.CustomChart(
        query={"summaryTable": {"tableKey": "confusion_table"}},
        chart_name="wandb/confusion_matrix/v1",
        chart_fields={name: name for name in ("Actual", "Predicted", "nPredictions")},
        chart_strings={"title": "Confusion matrix"},
    )
    sections = {
        "Sweep": [
            panels.ParallelCoordinatesPlot(columns=columns),
            panels.ParameterImportancePlot(with_respect_to="val_score"),
            panels.ScatterPlot(title="Test against validation", x=val, y=test),
        ],
        "Each setting": [panels.ScatterPlot(title=axis.name, x=axis, y=val) for axis in axes],
        "Curves": [panels.LinePlot(title=name, x=f"split{split}/epoch", y=[f"split{split}/{name}"]) for name in CURVES],
        "Classes": [confusion, panels.WeavePanelSummaryTable(table_name="per_class")],
        "Summary": [
            *(panels.WeavePanelSummaryTable(table_name=name) for name in ("sweep", "ranking")),
            *(panels.MediaBrowser(media_keys=[name]) for name in ("parallel_coordinates", "effects")),
        ],
    }
    return workspaces.Workspace(
        entity=entity,
        project=project,
        name=f"actrec {group or ''}".strip(),
        sections=[workspaces.Section(name=name, panels=own, is_open=True) for name, own in sections.items()],
        runset_settings=workspaces.RunsetSettings(
            filters=f"Metric('Group') == {group!r}" if group else "",  # its filter objects do not escape quotes
            order=[workspaces.Ordering(workspaces.Summary("val_score"), ascending=False)],
        ),
    )


def save_workspace(entity: str, project: str, **options: Any) -> str:
    """Return its address."""
    try:
        return workspace(entity, project, **options).save().url
    except (wandb.Error, ValueError) as error:
        raise ActrecError(
            f"W&B could not save the workspace: {error}\nRun `wandb login`, and check the entity."
        ) from error
