import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from actrec.core.simd import planes
from actrec.video import farneback
from actrec.video.flow import PyramidFlow, pyramid
from actrec.video.median import median5
from actrec.video.resample import Resampler
from tests import slow
from tests.videos import shifted, texture

shapes = st.tuples(st.integers(8, 50), st.integers(8, 70))
seeds = st.integers(0, 1000)


def in_planes(array, dtype=np.float32):
    held = planes(*array.shape, dtype=dtype)
    held[:] = array
    return held


def expand(image):
    height, width = image.shape
    farneback.expand(in_planes(image), planes(3, width), expansion := planes(height, 5, width))
    return expansion


@given(shapes, seeds)
def test_median_is_opencvs(shape, seed):
    image = np.random.default_rng(seed).integers(-9, 9, shape).astype(np.float32)
    median5(in_planes(image), planes(5, shape[1]), out := planes(*shape))
    np.testing.assert_array_equal(out, cv2.medianBlur(image, 5))


@given(shapes, shapes, seeds)
def test_resampling_is_a_blur_then_a_resize(source, target, seed):
    image = np.random.default_rng(seed).random(source, np.float32)
    resample = Resampler(source, target, blur=cv2.getGaussianKernel(7, 1.2, cv2.CV_32F), gain=2)
    resample(in_planes(image), out := planes(*target))
    np.testing.assert_allclose(out, 2 * cv2.resize(cv2.GaussianBlur(image, (7, 7), 1.2), target[::-1]), atol=1e-4)


@given(shapes, seeds)
def test_expansion_is_the_least_squares_fit(shape, seed):
    image = texture(np.random.default_rng(seed), *shape)
    np.testing.assert_allclose(expand(image).swapaxes(0, 1), slow.expansion(image), atol=1e-3)


@given(shapes, seeds, st.sampled_from([0.0, 0.3, 1.5, 20.0]))
def test_an_iteration_matches_the_formulas_however_ragged_the_flow(shape, seed, spread):
    rng = np.random.default_rng(seed)
    first, second = (expand(rng.integers(0, 256, shape)) for _ in range(2))
    flow = in_planes(rng.normal(0.4, spread, (3, *shape)))
    expected = slow.farneback_step(first.swapaxes(0, 1).astype(float), second.swapaxes(0, 1).astype(float), flow[:2])
    farneback.refine(first, second, planes(5, shape[1]), planes(farneback.RING_ROWS, 5, shape[1]), flow)
    np.testing.assert_allclose(flow[:2], expected, atol=2e-3, rtol=1e-3)


def test_pyramid_sizes():
    shapes = [level.shape for level in pyramid((240, 320), min_side=32, max_levels=8)]
    assert shapes == [(240, 320), (170, 226), (120, 160), (85, 113), (60, 80), (42, 57)]


@pytest.mark.parametrize("rough_levels", [0, 2, 9])
def test_every_level_finds_a_known_shift(rough_levels):
    image = texture(np.random.default_rng(0), 120, 160)
    flow = PyramidFlow(pyramid(image.shape, min_side=32, max_levels=8), rough_levels=rough_levels)
    first, second, out = flow.new_expansion(), flow.new_expansion(), [planes(2, *level.shape) for level in flow.levels]
    flow.expand(in_planes(image, np.uint8), first)
    flow.expand(in_planes(shifted(image, 3.5, -2), np.uint8), second)
    flow.estimate(first, second, out)
    for level, found in zip(flow.levels, out, strict=True):
        assert np.median(found, axis=(1, 2)) * level.scale == pytest.approx([3.5, -2], abs=0.15)
