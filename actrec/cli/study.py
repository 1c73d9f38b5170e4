"""The table and the plot that end a multirun."""

from pathlib import Path
from typing import Any

from hydra.experimental.callback import Callback
from omegaconf import DictConfig


class Study(Callback):
    def on_multirun_end(self, config: DictConfig, **kwargs: Any) -> None:
        from actrec.evaluation.comparison import as_csv, as_markdown, find_runs, table  # noqa: PLC0415 (for multiruns)
        from actrec.evaluation.plot import save_plot  # noqa: PLC0415

        folder = Path(config.hydra.sweep.dir)
        if not any(folder.glob("*/metrics.json")):  # extraction has no scores
            return
        runs = find_runs([folder])
        (folder / "comparison.csv").write_text(as_csv(table(runs, decimals=3)), encoding="utf-8")
        save_plot(runs, folder / "comparison.png")
        print(f"\n{as_markdown(table(runs, decimals=1))}Plot: {folder / 'comparison.png'}")
