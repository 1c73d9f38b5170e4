"""What W&B is given, read back from its offline files."""

import json
import struct

import pytest
import wandb
from wandb.proto.wandb_internal_pb2 import Record
from wandb_workspaces.workspaces import Workspace

from actrec.evaluation.dashboard import workspace
from tests.runs import call, read_run
from tests.test_sweeps import QUICK, sweep

BLOCK, HEADER = 32768, 7


def records(path):
    """A .wandb file is a LevelDB log: a record is one fragment of kind 1, or several that end with kind 4."""
    data, at, pending = path.read_bytes(), HEADER, b""
    while at + HEADER <= len(data):
        _, size, kind = struct.unpack_from("<IHB", data, at)
        pending, at = pending + data[at + HEADER : at + HEADER + size], at + HEADER + size
        if kind in {1, 4}:
            yield Record.FromString(pending)
            pending = b""
        at += -at % BLOCK if -at % BLOCK < HEADER else 0


def values(items):
    return {item.key or ".".join(item.nested_key): json.loads(item.value_json) for item in items}


class Offline:
    def __init__(self, folder):
        [path] = folder.glob("wandb/offline-run-*/*.wandb")
        self.files, everything = path.parent / "files", list(records(path))
        self.run = next(record.run for record in everything if record.HasField("run"))
        self.config = values(self.run.config.update)
        self.history = [values(record.history.item) for record in everything if record.HasField("history")]
        self.logged = {key: value for step in self.history for key, value in step.items()}
        self.summary = {key: value for record in everything for key, value in values(record.summary.update).items()}

    def table(self, name):
        table = json.loads((self.files / self.logged[f"{name}.path"]).read_bytes())
        return [dict(zip(table["columns"], row, strict=True)) for row in table["data"]]


def test_a_sweep_logs_a_run_for_each_configuration_and_all_that_the_workspace_shows(tiny_set, tmp_path):
    grid = [*QUICK, "classifier.width=16,32", "logger.mode=offline"]
    rows = sweep(tiny_set, tmp_path, *grid)
    wandb.teardown()
    summary = Offline(tmp_path / "run")
    sweep(tiny_set, tmp_path, *grid)  # which must log no configuration twice
    wandb.teardown()
    for row in rows:
        run, (metrics, _) = Offline(tmp_path / "run" / row["number"]), read_run(tmp_path / "run" / row["number"])
        assert (run.run.run_group, run.run.job_type) == ("run", "train")
        assert run.config["classifier_width"] == int(row["classifier.width"])
        assert not any(isinstance(value, dict) for key, value in run.config.items() if key != "_wandb")
        for name in ("val_score", "test_score"):
            assert run.summary[name] == pytest.approx(float(row[name]), abs=1e-3)
        curve = [step["split1/val_score"] for step in run.history if "split1/val_score" in step]
        assert len(curve) == 6
        assert run.summary["val_score"] in curve
        assert run.table("per_class") == metrics["per_class"]
        right = sum(
            cell["nPredictions"] for cell in run.table("confusion_table") if cell["Actual"] == cell["Predicted"]
        )
        assert 100 * right / 6 == pytest.approx(metrics["score"])
    assert (summary.run.run_group, summary.run.job_type) == ("run", "summary")
    assert [each["test_score"] for each in summary.table("sweep")] == [float(row["test_score"]) for row in rows]
    sweeping, _, curves, classes, overview = workspace("team", "actrec", group="run").sections
    assert all(column.metric.name in run.config | run.summary for column in sweeping.panels[0].columns)
    assert all(key in run.logged for panel in curves.panels for key in (panel.x, *panel.y))
    assert run.table(classes.panels[0].query["summaryTable"]["tableKey"])
    assert run.table(classes.panels[1].table_name)
    assert all(summary.table(panel.table_name) for panel in overview.panels[:2])
    for panel in overview.panels[2:]:
        assert (summary.files / summary.logged[f"{panel.media_keys[0]}.path"]).read_bytes().startswith(b"\x89PNG")


def test_the_dashboard_command_saves_a_workspace_of_one_group(monkeypatch, capsys):
    sent = []
    monkeypatch.setattr(Workspace, "save", lambda self: sent.append(self._to_model()) or self)
    monkeypatch.setattr(Workspace, "url", "the address")
    call("dashboard", "team", "--group", 'it\'s "mine"', "--settings", "encoder.beta")
    spec = sent[0].spec.model_dump_json(by_alias=True)
    assert (sent[0].entity, sent[0].project, capsys.readouterr().out) == ("team", "actrec", "the address\n")
    assert json.dumps('it\'s "mine"') in spec
    assert "config:encoder_beta.value" in spec

    def refuse(_):
        raise wandb.Error("no key")

    monkeypatch.setattr(Workspace, "save", refuse)
    with pytest.raises(SystemExit, match="wandb login"):
        call("dashboard", "team")
