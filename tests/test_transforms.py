import importlib
import sys

import numpy as np
import pytest

from actrec import Recognizer
from actrec.core.errors import ActrecError
from actrec.core.user_code import code_fingerprint
from actrec.features.transforms import Transform, Zoom
from tests.runs import train

PLUGIN = """
from dataclasses import dataclass
from actrec.features.transforms import Transform

@dataclass(frozen=True)
class Dim(Transform):
    divisor: int

    def __call__(self, frames):
        return (frame // self.divisor for frame in frames)
"""


def test_zoom_moves_a_point_about_the_centre():
    frame = np.zeros((41, 61, 3), np.uint8)
    frame[20, 35] = 255
    [out] = Zoom(factor=2, degrees=90)(iter([frame]))
    assert np.unravel_index(out[..., 0].argmax(), (41, 61)) == (10, 30)


@pytest.mark.parametrize(
    "change", [lambda frame: frame * 0.8, lambda frame: frame[..., 0], lambda frame: frame[frame[0, 0, 0] :]]
)
def test_frames_that_an_extractor_would_misread_are_refused(change):
    class Faulty(Transform):
        def __call__(self, frames):
            return map(change, frames)

    with pytest.raises(ActrecError, match=r"Faulty.*Expected uint8 RGB"):
        list(Faulty().apply(np.full((8, 8, 3), value, np.uint8) for value in (1, 2)))


def test_a_users_transform_is_stacked_saved_by_name_and_never_stale(tiny_set, tmp_path, monkeypatch, capsys):
    monkeypatch.syspath_prepend(tmp_path)
    (tmp_path / "plugin.py").write_text(PLUGIN)
    choices = ["experiment=fv_svm", "features.strides=[1]", "features.mirror=false", "workers=2"]
    choices.append("features.transforms=[{_target_:plugin.Dim,divisor:2},{_target_:actrec.features.transforms.Zoom}]")
    metrics, rows = train(tiny_set, tmp_path, *choices)
    assert metrics["score"] == 100
    assert len({path.read_bytes() for path in (tmp_path / "cache").glob("v1/descriptors/*/*")}) == 3 * 21
    with pytest.raises(ActrecError, match=r"trust=\[Dim\]"):
        Recognizer.load(tmp_path / "run/model")
    model = Recognizer.load(tmp_path / "run/model", transforms=[sys.modules["plugin"].Dim])
    assert model.predict(rows[0]["path"]).scores["down"] == pytest.approx(float(rows[0]["down"]), abs=1e-5)
    (tmp_path / "plugin.py").write_text(PLUGIN.replace("frame // self.divisor", "255 - frame // self.divisor"))
    importlib.reload(sys.modules["plugin"])
    assert train(tiny_set, tmp_path, *choices, "workers=1")[1] != rows
    del sys.modules["plugin"]


def test_a_users_lazy_import_is_followed_whether_or_not_it_has_run(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    (package := tmp_path / "lazily").mkdir()
    (package / "__init__.py").write_text(
        "lazy import not_installed\nlazy from lazily.helper import gain\n"
        "class Own:\n    def run(self, rare=False):\n        return not_installed if rare else gain()\n"
    )

    def fingerprint(gain, *, used):
        (package / "helper.py").write_text(f"def gain():\n    return {gain}\n")
        kind = importlib.import_module("lazily").Own
        assert not used or kind().run() == gain
        found = code_fingerprint(kind)
        for name in ("lazily", "lazily.helper"):
            sys.modules.pop(name, None)
        return found

    assert fingerprint(1, used=False) == fingerprint(1, used=True) != fingerprint(2, used=False)
