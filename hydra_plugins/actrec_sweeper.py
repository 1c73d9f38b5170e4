"""Hands a whole multirun to actrec at once. Hydra finds a sweeper only in this namespace."""

from pathlib import Path
from typing import Any

from hydra._internal.core_plugins.basic_sweeper import BasicSweeper
from hydra.core.override_parser.overrides_parser import OverridesParser


class ActrecSweeper(BasicSweeper):
    """The grid is the basic sweeper's."""

    def setup(self, **given: Any) -> None:
        super().setup(**given)
        self._command = given["task_function"].command

    def sweep(self, arguments: list[str]) -> None:
        # Every Hydra program on the machine imports this module, and would set off a lazy import by listing its names.
        from actrec.cli.main import plain_errors  # noqa: PLC0415
        from actrec.cli.multirun import Multirun, configurations  # noqa: PLC0415
        from actrec.sweep.plan import Plan  # noqa: PLC0415

        assert self.config is not None
        assert self.hydra_context
        assert self.launcher
        config, loader = self.config, self.hydra_context.config_loader
        overrides = OverridesParser.create(loader).parse_overrides([*self._parse_config(), *arguments])
        [grid] = self.split_arguments(overrides, None)
        with plain_errors():
            found = configurations(grid, lambda own: loader.load_sweep_config(config, own))
            plan = Plan(Path(config.hydra.sweep.dir).expanduser(), found)
            Multirun(plan, config.hydra.launcher, self.launcher.launch).run(self._command)
