import logging
import os
import shutil
from pathlib import Path

import pytest
from hypothesis import settings

import actrec
from actrec.classifiers.svm import LinearSVM
from actrec.core.errors import ActrecError
from actrec.encoders.fisher import FisherEncoder
from actrec.features.deep.weights import repository_file
from tests import stand_ins
from tests.videos import write_classes

settings.register_profile("quick", max_examples=25, derandomize=True, deadline=None, database=None)
settings.load_profile("quick")


@pytest.fixture(autouse=True)
def _keep_wandb_local(tmp_path, monkeypatch):
    monkeypatch.setenv("WANDB_ERROR_REPORTING", "false")
    for name in ("CACHE", "CONFIG", "DATA"):
        monkeypatch.setenv(f"WANDB_{name}_DIR", str(tmp_path / "wandb-home"))


@pytest.fixture(autouse=True)
def _drop_the_commands_log_handler():
    """It holds the test's captured stream."""
    yield
    logging.getLogger("actrec").handlers.clear()
    logging.getLogger("actrec").propagate = True


@pytest.fixture(scope="session")
def real_data():
    if "ACTREC_TEST_DATA" not in os.environ:
        pytest.skip("needs real videos: set ACTREC_TEST_DATA (see docs/development.md)")
    return Path(os.environ["ACTREC_TEST_DATA"]).resolve()


@pytest.fixture(scope="session")
def hub():
    """Call it with a Hugging Face repository to skip the test unless its weights can be had."""

    def require(name):
        try:
            repository_file(name)
        except ActrecError as error:
            pytest.skip(str(error))
        return name

    return require


@pytest.fixture(scope="session")
def backbones(tmp_path_factory):
    """For each kind, the overrides that give a small member of it with random weights."""
    return stand_ins.write_all(tmp_path_factory.mktemp("weights"))


@pytest.fixture(scope="session")
def shared_set(tmp_path_factory):
    """Not to be changed."""
    root = tmp_path_factory.mktemp("tiny")
    write_classes(root / "train", 5)
    write_classes(root / "test", 2, first_seed=100)
    return root


@pytest.fixture(scope="session")
def run(shared_set, tmp_path_factory):
    """The output folder of a small run on the shared set. Not to be changed."""
    folder = tmp_path_factory.mktemp("run")
    stages = {"encoder": FisherEncoder(n_components=8), "classifier": LinearSVM()}
    actrec.train(shared_set, output_dir=folder, cache_dir=folder / "cache", **stages)
    shutil.rmtree(folder / "cache")
    return folder


@pytest.fixture(scope="session")
def model(run):
    return actrec.Recognizer.load(run)


@pytest.fixture
def tiny_set(shared_set, tmp_path):
    """A copy, free to change, of train/ and test/ folders with three classes. Two are each other's mirror image."""
    return shutil.copytree(shared_set, tmp_path / "videos")
