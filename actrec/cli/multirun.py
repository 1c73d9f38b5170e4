"""A multirun: compose and check every configuration, then launch the work as shards, a phase at a time."""

import logging
import os
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Quote, QuotedString
from hydra.core.utils import JobReturn
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException

from actrec.cli.config import Builder, resolved
from actrec.cli.shard import FAILED_FILE, validate, write_failures
from actrec.core.errors import ActrecError
from actrec.sweep.plan import Configuration, Plan

log = logging.getLogger(__name__)

DEFAULT_SHARDS = 4

_VALUES = ("classifier.", "trainer.")


def configurations(grid: Sequence[Sequence[str]], compose: Callable[[list[str]], DictConfig]) -> list[Configuration]:
    """Composing takes a tenth of a second. So a classifier's values are set in a config that is composed once."""
    parser, composed, found = OverridesParser.create(), dict[tuple[str, ...], DictConfig](), []
    for number, overrides in enumerate(grid):
        values = [each for each in overrides if each.startswith(_VALUES)]
        if (others := tuple(each for each in overrides if each not in values)) not in composed:
            composed[others] = config = compose(list(overrides))
            OmegaConf.set_struct(config, False)
            del config["hydra"]
            OmegaConf.set_struct(config, True)
        for override in parser.parse_overrides(values):
            try:
                OmegaConf.update(composed[others], override.key_or_group, override.value())
            except OmegaConfBaseException as error:
                raise ActrecError(f"Invalid settings:\n  {override.input_line}: {error}") from error
        found.append(Configuration(number, list(overrides), resolved(composed[others])))
    return found


class Multirun:
    """A multirun, launched phase by phase.

    `launch` is a Hydra launcher's. The jobs meet only in the cache and the sweep's folder, which they must share.
    """

    def __init__(
        self, plan: Plan, launcher: DictConfig, launch: Callable[[list[list[str]], int], Sequence[JobReturn]]
    ) -> None:
        self._plan, self._launch, self._launched, self._threads = plan, launch, 0, 0
        kind, at_once = launcher["_target_"].rpartition(".")[2], launcher.get("n_jobs", -1)
        usual = 1 if kind == "BasicLauncher" else at_once if at_once > 0 else DEFAULT_SHARDS
        (builder := Builder(plan.configurations[0].settings)).check()
        self._shards = builder.command.shards or usual
        on_one_host = kind in {"JoblibLauncher", "LocalLauncher"}
        self._neighbours = min(self._shards, at_once if at_once > 0 else self._shards) if on_one_host else 1

    def _phase(self, name: str, total: int) -> list[Any]:
        folder = QuotedString(str(self._plan.folder.absolute()), Quote.single).with_quotes()
        host = f"neighbours:{min(self._neighbours, total)},threads:{self._threads}"
        shared = f"folder:{folder},phase:{name},total:{total},{host}"
        jobs = [[*self._plan.configurations[0].overrides, f"+shard={{{shared},number:{n}}}"] for n in range(total)]
        if self._shards > 1:
            log.info("Launching %s: %d of %d shards", name, total, self._shards)
        try:
            returned = self._launch(jobs, self._launched)
        except (RuntimeError, OSError) as error:  # as joblib and submitit report a job that died
            raise ActrecError(
                f"A job of the phase {name} did not finish. Finished work is cached, and the same command resumes it.\n"
                f"The launcher says: {str(error).strip()}"
            ) from error
        self._launched += total
        values = [job.return_value for job in returned]
        if errors := [value for value in values if isinstance(value, Exception)]:
            raise errors[0]
        return values

    def run(self, command: str) -> None:
        plan = self._plan
        validate(plan, command)
        plan.save()
        if self._neighbours > 1 and (torch := sys.modules.get("torch")):
            # Rounding depends on torch's thread count, so each job keeps this host's, and its idle threads must sleep.
            self._threads = torch.get_num_threads()
            os.environ.setdefault("OMP_WAIT_POLICY", "passive")
        Path(plan.folder, FAILED_FILE).unlink(missing_ok=True)
        if self._shards > 1:
            failures: dict[int, str] = {}
            for name in ("extract", "encode", "train") if command == "train" else ("extract",):
                for found in self._phase(name, self._shards):
                    failures |= found
                write_failures(plan, failures)
        print(*self._phase("conclude", 1))
