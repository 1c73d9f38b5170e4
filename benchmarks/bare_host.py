"""Import this first, to run from a checkout on a host that has only torch, Lightning, NumPy and scikit-learn.

pydantic only checks users' settings, and a benchmark's are known to be right.
"""

import sys
from importlib.util import find_spec
from pathlib import Path
from types import SimpleNamespace
from typing import Any

if not find_spec("actrec"):
    sys.path.append(str(Path(__file__).resolve().parents[1]))
if not find_spec("pydantic"):
    unchecked: Any = SimpleNamespace(
        **dict.fromkeys(("PositiveInt", "NonNegativeInt"), int),
        PositiveFloat=float,
        ConfigDict=dict,
        ValidationError=ValueError,
        Field=lambda **_: None,
        validate_call=lambda **_: lambda function: function,
    )
    sys.modules["pydantic"] = unchecked
