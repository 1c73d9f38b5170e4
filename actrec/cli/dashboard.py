"""The `dashboard` command."""

import argparse

lazy from actrec.evaluation.dashboard import save_workspace


def run(arguments: list[str]) -> None:
    parser = argparse.ArgumentParser(
        prog="actrec dashboard", description="Save a workspace for actrec's runs to your W&B account."
    )
    parser.add_argument("entity", help="your W&B user or team")
    parser.add_argument("--project", default="actrec")
    parser.add_argument("--group", help="show one sweep: the name of its output_dir, or its logger.group")
    parser.add_argument("--settings", nargs="+", metavar="KEY", help="the swept settings, if not those of hybrid480")
    parser.add_argument("--split", type=int, default=1, help="the split whose curves to show")
    options = vars(parser.parse_args(arguments))
    print(save_workspace(**{name: value for name, value in options.items() if value is not None}))
