"""A backbone's cells as local descriptors, and encoders that suit few videos or few descriptors."""

import math

import numpy as np
import pytest
import torch
from torch import nn

import actrec
from actrec.cache.store import make_key
from actrec.classifiers.svm import LinearSVM
from actrec.core.descriptors import Channel, Descriptors
from actrec.encoders.average import Average
from actrec.encoders.fisher import FisherEncoder
from actrec.encoders.words import VLAD
from actrec.features.deep.cells import cell_descriptors
from actrec.features.deep.windows import Recipe, sliding
from actrec.features.npy import NpyFeatures
from tests.runs import train
from tests.test_matrix import assert_predicts_as_in_the_run, builder_for
from tests.videos import moving_patch

KINDS = ["resnext101", "st_resnet", "xclip", "siglip2", "vjepa2", "timm", "kinetics"]


def with_cells(backbones, kind):
    return builder_for([*backbones[kind], "features.cells=true", "features.dtype=float32"]).build("features")


@pytest.mark.parametrize("kind", KINDS)
def test_every_backbone_gives_unit_cells_on_a_grid_in_the_order_of_time(backbones, kind):
    backbone = with_cells(backbones, kind)
    values, positions = backbone.descriptors(moving_patch((2, 0), n_frames=64))
    _, _, height, width = backbone.map_shape
    assert height * width > 1
    assert len(np.unique(positions, axis=0)) == len(values) == height * width * len(set(positions[:, 2]))
    assert (np.diff(positions[:, 2]) >= 0).all()
    assert ((positions > 0) & (positions < 1)).all()
    np.testing.assert_allclose(np.square(values).sum(1), len(backbone.channels), rtol=1e-4)


@pytest.mark.parametrize("kind", ["xclip", "siglip2", "vjepa2", "timm"])
def test_a_change_shows_most_in_the_cell_where_it_is(backbones, kind):
    backbone, frames = with_cells(backbones, kind), np.array(moving_patch((0, 0), n_frames=16, shape=(96, 128)))
    before = backbone.descriptors(frames)
    frames[12:, 64:84, 24:44] = (255, 0, 30)
    after = backbone.descriptors(frames)
    x, y, t = after.positions[np.linalg.norm(after.values - before.values, axis=1).argmax()]
    assert (x, y) == pytest.approx((34 / 128, 74 / 96), abs=0.1)
    assert t > 12 / 16


def test_a_last_window_gives_only_the_steps_that_are_new():
    windows = sliding(map(np.array, range(14)), Recipe(size=1, steps=4, stride=2), 8)
    rows = [cell_descriptors(np.zeros((3, 4, 1, 1), np.float32), window) for window in windows]
    assert [each.positions[:, 2].tolist() for each in rows] == [[0.5, 2.5, 4.5, 6.5], [7.5, 9.5, 11.5, 13.5]]


def test_a_model_of_cells_predicts_as_in_its_run(backbones, tiny_set, tmp_path):
    metrics, rows = train(
        tiny_set, tmp_path, *backbones["xclip"], "features.cells=true", "encoder=vlad", "classifier=svm"
    )
    assert "Split 1: A video has about 16 descriptors, so the global words are cut to 2." in metrics["notes"]
    assert assert_predicts_as_in_the_run(tmp_path, rows).branches[0].encoder.n_words == 2


def test_each_word_of_vlad_has_unit_length_however_many_rows_it_draws():
    (encoder := VLAD(n_words=3)).restore({"channels.0.words": 10 * torch.eye(3), "asked": torch.tensor(3)})
    rows = np.float32([[10, 1, 0]] * 50 + [[0, 10, -2]])
    vector = encoder([Descriptors(rows, np.zeros_like(rows))])
    torch.testing.assert_close(vector, torch.tensor([0, 1, 0, 0, 0, -1, 0, 0, 0]) / 2**0.5)


@pytest.fixture(scope="module")
def pooled(tmp_path_factory):
    """As a network's pooled features are: a few rows a video, all alike, with most directions mere noise."""
    root, rng = tmp_path_factory.mktemp("pooled"), np.random.default_rng(0)
    scales = 1 / np.arange(1, 257)
    for label, centre in enumerate(rng.normal(size=(10, 256)) * scales * (np.arange(256) < 24)):
        for index in range(30):
            rows = centre + scales * (0.6 * rng.normal(size=256) + 0.1 * rng.normal(size=(4, 256)))
            (path := root / ("train" if index < 15 else "test") / str(label) / f"{index}.npy").parent.mkdir(
                parents=True, exist_ok=True
            )
            np.save(path, rows)
    return root


@pytest.mark.parametrize("kind", [VLAD, FisherEncoder])
def test_vlad_and_fisher_no_longer_collapse_on_few_descriptors(pooled, tmp_path, kind):
    def score(encoder):
        stages = {"features": NpyFeatures(), "encoder": encoder, "classifier": LinearSVM()}
        return actrec.train(pooled, cache_dir=tmp_path, **stages).result.score

    average = score(Average())
    assert score(kind()) > average - 3
    assert score(kind(exact=True)) < average - 15


def test_em_on_few_videos_erases_them_and_can_be_left_out():
    """Each video has its own region of the space, so EM gives it Gaussians of its own."""
    rng, channels = np.random.default_rng(0), [Channel("values", 16, signed=True)]
    videos = [np.float32(4 * rng.normal(size=16) + rng.normal(size=(2, 600, 16))) for _ in range(5)]

    def likeness_to_a_second_take(encoder):
        described = [[Descriptors(take, np.full((600, 3), 0.5, np.float32)) for take in takes] for takes in videos]
        encoder.fit(Descriptors.joined([first for first, _ in described]), channels)
        pairs = torch.stack([torch.stack([encoder([take]) for take in takes]) for takes in described])
        return nn.functional.cosine_similarity(pairs[:, 0], pairs[:, 1]).mean()

    encoder = FisherEncoder(n_components=16, sta=False, em_from=6)
    assert likeness_to_a_second_take(encoder.suited_to(5, math.inf)) > 0.9
    assert likeness_to_a_second_take(encoder) < 0.5
    assert encoder.suited_to(6, math.inf).n_iterations == 10
    assert make_key(encoder.key) == make_key(FisherEncoder(n_components=16, sta=False).key)
