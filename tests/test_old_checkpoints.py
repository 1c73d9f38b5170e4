"""Files of weights from before torch 1.6."""

import os
import pickle
from contextlib import suppress

import numpy as np
import pytest
import torch

from actrec.core.errors import ActrecError
from actrec.features.deep.weights import read_weights


def save(content, path):
    torch.save(content, path, _use_new_zipfile_serialization=False)
    return path


@pytest.fixture
def state():
    torch.manual_seed(0)
    whole, state = torch.randn(6, 4), torch.nn.BatchNorm1d(3).state_dict()
    state |= {"whole": whole, "part": whole[2:, 1:3], "turned": whole.T, "learnt": torch.nn.Parameter(whole[0] * 2)}
    return state | {"none": torch.empty(0, 2), "half": whole.half(), "bytes": torch.arange(5, dtype=torch.uint8)}


def test_the_tensors_are_those_that_were_saved(state, tmp_path):
    found = read_weights(save({"epoch": 3, "state_dict": state}, tmp_path / "a.pth"))
    torch.testing.assert_close(found, dict(state), rtol=0, atol=0)


def test_torch_0_3s_parts_of_a_storage_are_read(tmp_path):
    class Old:
        def __reduce__(self):
            return torch._utils._rebuild_tensor, ("part", 1, (2,), (2,))

    class Pickler(pickle.Pickler):
        def persistent_id(self, value):
            return ("storage", torch.FloatStorage, "7", "cuda:0", 8, ("9", 3, 5)) if value == "part" else None

    with (tmp_path / "a.pth").open("wb") as file:
        for item in (torch.serialization.MAGIC_NUMBER, 1001, {}, {"weight": Old()}, ["7"]):
            Pickler(file, 2).dump(item)
        file.write((8).to_bytes(8, "little") + np.arange(8, dtype="<f4").tobytes())
    assert read_weights(tmp_path / "a.pth")["weight"].tolist() == [4, 6]


def test_code_never_runs(state, tmp_path):
    class Runs:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    with pytest.raises(ActrecError, match="holds code"):
        read_weights(save({"state_dict": state, "optimizer": Runs()}, tmp_path / "a.pth"))
    assert not (tmp_path / "ran").exists()


def test_a_cut_file_is_refused_and_a_spoilt_one_raises_no_other_error(state, tmp_path):
    whole, path = save(state, tmp_path / "whole.pth").read_bytes(), tmp_path / "a.pth"
    rng = np.random.default_rng(0)
    for place in range(0, len(whole), 3):
        path.write_bytes(whole[:place])
        with pytest.raises(ActrecError, match="not a whole file"):
            read_weights(path)
        path.write_bytes(whole[:place] + rng.bytes(1) + whole[place + 1 :])
        with suppress(ActrecError):
            read_weights(path)


def test_a_file_cut_in_its_last_count_is_refused(tmp_path):
    path = save({"none": torch.empty(0)}, tmp_path / "a.pth")
    path.write_bytes(path.read_bytes()[:-1])
    with pytest.raises(ActrecError, match="not a whole file"):
        read_weights(path)
