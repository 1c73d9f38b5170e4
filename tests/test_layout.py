"""The package's shape."""

import ast

from tests.runs import CHECKOUT

# Each may import only those before it.
LAYERS = [
    *("core", "video", "features", "datasets", "encoders", "nn", "lightning", "classifiers", "cache", "extraction"),
    *("temporal", "model", "evaluation", "training", "sweep", "api", "cli"),
]


def test_imports_run_one_way_between_folders():
    package, upward = CHECKOUT / "actrec", []
    assert {path.name for path in package.glob("*.py")} == {"__init__.py", "api.py"}
    for path in set(package.rglob("*.py")) - {package / "__init__.py"}:
        own = LAYERS.index(path.relative_to(package).parts[0].removesuffix(".py"))
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.ImportFrom) and node.module.startswith("actrec."):
                upward += [f"{path.name}: {node.module}"] * (LAYERS.index(node.module.split(".")[1]) > own)
    assert upward == []
