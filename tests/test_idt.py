import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial import KDTree
from sklearn.metrics.pairwise import paired_cosine_distances

from actrec.core.descriptors import columns
from actrec.core.simd import planes
from actrec.features.idt import IDT, camera, corners, histograms
from actrec.features.idt.extractor import WITHOUT_SHORTCUTS
from actrec.features.idt.layout import Layout, histogram_order
from actrec.features.idt.tracks import END_FRAME, MEAN_X, MEAN_Y, PATH_LENGTH, SCALE
from actrec.video.reader import VideoReader
from tests import slow
from tests.test_flow import in_planes, seeds, shapes
from tests.videos import moving_patch, texture

REFERENCE = IDT(**WITHOUT_SHORTCUTS)
both = pytest.mark.parametrize("idt", [IDT(), REFERENCE], ids=["tuned", "reference"])


def joined(chunks):
    return [np.concatenate(arrays) for arrays in zip(*chunks, strict=True)]


@given(shapes, seeds)
def test_corner_strength_is_opencvs_up_to_scale(shape, seed):
    image = texture(np.random.default_rng(seed), *shape)
    threshold = corners.corner_strength(in_planes(image, np.uint8), planes(3, 3, shape[1]), out := planes(*shape))
    expected = cv2.cornerMinEigenVal(image, 3, ksize=3)
    np.testing.assert_allclose(out / (1000 * threshold), expected / expected.max(), atol=1e-4)


def test_warp_is_opencvs_inside_and_the_previous_frame_on_the_rim():
    rng = np.random.default_rng(0)
    previous, current = texture(rng, 50, 70), texture(rng, 50, 70)
    homography = np.array([[1.01, 0.02, 1.3], [-0.01, 0.99, -0.6], [1e-4, 0, 1]])
    out = planes(50, 70, dtype=np.uint8)
    camera.warp_back(in_planes(previous, np.uint8), in_planes(current, np.uint8), homography, out)
    expected = cv2.warpPerspective(current, homography, (70, 50), flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP)
    np.testing.assert_allclose(out[9:-9, 9:-9], expected[9:-9, 9:-9].astype(int), atol=1)
    np.testing.assert_array_equal(out[:3], previous[:3])


@given(seeds, st.integers(1, 3), st.integers(2, 7))
def test_histograms_match_a_count_pixel_by_pixel(seed, cells, cell_size):
    rng = np.random.default_rng(seed)
    image, flow = texture(rng, 30, 45), rng.normal(0, 0.6, (2, 30, 45)).astype(np.float32)
    last = np.array([45, 30]) - cells * cell_size
    places = np.array([(0, 0), last, rng.integers(0, last)])
    sums = np.zeros((3, cells, cells, histograms.SLOTS), np.float32)
    histograms.add_histograms(in_planes(image, np.uint8), in_planes(flow), np.c_[places, :3], cell_size, sums)
    order = histogram_order(Layout(1, cells * cell_size, cells, 1))
    for (left, top), found in zip(places, sums, strict=True):
        expected = slow.window_histograms(image, flow, left, top, cells=cells, cell_size=cell_size)
        np.testing.assert_allclose(found.ravel()[order], expected, atol=1e-3)


@both
@pytest.mark.parametrize("pan", [(0, 0), (0, 1.0)])
def test_tracks_follow_the_object_and_their_shape_ignores_the_camera(idt, pan):
    headers, descriptors, _ = joined(idt.trajectories(moving_patch((1.5, 0), shape=(120, 160), pan=pan)))
    # Tracks at the square's edges mix its motion with the scene's.
    finest = (headers[:, SCALE] == 1) & (np.abs(headers[:, [MEAN_X, MEAN_Y]] - (80, 60)).max(1) < 8)
    assert finest.sum() >= 4
    assert np.abs(headers[:, [MEAN_X, MEAN_Y]] - (80, 60)).max() < 35
    assert np.median(headers[finest, PATH_LENGTH]) == pytest.approx(15 * np.hypot(1.5, pan[1]), rel=0.05)
    assert np.median(descriptors[finest, :30], axis=0) == pytest.approx([1 / 15, 0] * 15, abs=0.01)
    assert (np.diff(headers[:, END_FRAME]) >= 0).all()


@both
@pytest.mark.parametrize(
    "frames",
    [
        [],
        moving_patch((1.5, 0), n_frames=1),
        moving_patch((1.5, 0), n_frames=15),
        moving_patch((0, 0)),
        moving_patch((1, 0), shape=(30, 90)),
        [np.zeros((64, 64, 3), np.uint8)] * 20,
    ],
    ids=["empty", "one frame", "short", "still", "narrow", "black"],
)
def test_videos_without_trajectories(idt, frames):
    assert not any(len(values) for values, _ in idt.extract(frames))


@both
def test_cuts_and_black_frames_leave_values_in_range(idt):
    frames = [*moving_patch((1.5, 0)), np.zeros((80, 100, 3), np.uint8), *moving_patch((0, 1.2), seed=1)]
    values, positions = joined(idt.extract(frames))
    assert np.abs(values).max() <= 1
    assert values[:, 30:].min() > 0
    assert np.linalg.norm(values[:, :30], axis=1) == pytest.approx(1, abs=1e-5)
    assert ((positions[:, :2] > 0) & (positions[:, :2] < 1)).all()


@pytest.mark.parametrize("idt", [IDT(), IDT(length=8, window=24, cells=3, time_cells=2)], ids=["default", "other"])
def test_a_derived_mirror_view_matches_extraction_from_flipped_frames(idt):
    frames = moving_patch((1.8, 0.9), n_frames=40, shape=(120, 200))
    frames = [np.roll(frame, 25, axis=1) for frame in frames]
    # Shear the picture, or its mean HOG would be symmetric and any permutation would pass.
    frames = [cv2.warpAffine(frame, np.float32([[1, 0.7, -60], [0, 1, 0]]), (160, 120)) for frame in frames]
    plain = list(idt.extract(frames))
    derived, derived_at = joined(map(idt.mirror, plain))
    flipped, flipped_at = joined(idt.extract([frame[:, ::-1].copy() for frame in frames]))
    assert derived_at[:, 0].mean() == pytest.approx(flipped_at[:, 0].mean(), abs=0.02)
    for span in columns(idt.channels).values():
        target = flipped[:, span].mean(0)
        errors = [np.linalg.norm(values[:, span].mean(0) - target) for values in (derived, joined(plain)[0])]
        assert errors[0] < 0.3 * errors[1]


@pytest.fixture(params=["person01_boxing_d1_uncomp", "v_Diving_g05_c06", "v_PullUps_g07_c04"])
def tool_rows(request, real_data):
    """A clip's frames, and the headers and descriptors that the 2013 tool gives for it."""
    rows = np.load(real_data / "idt_reference" / f"{request.param}.npz")
    frames = VideoReader().frames(next(real_data.rglob(f"{request.param}.avi")))
    return frames, rows["header"], rows["descriptors"].astype(np.float32)


def pair(headers, descriptors, their_headers, their_descriptors):
    """The share of their rows that have a partner within half a pixel, and each channel's median cosine."""
    places = [rows[:, [END_FRAME, SCALE, MEAN_X, MEAN_Y]] * (10, 10, 1, 1) for rows in (headers, their_headers)]
    distance, partner = KDTree(places[0]).query(places[1])
    paired = distance <= 0.5
    ours, theirs = descriptors[partner[paired]], their_descriptors[paired]
    spans = columns(IDT().channels).values()
    return paired.mean(), [np.median(1 - paired_cosine_distances(ours[:, span], theirs[:, span])) for span in spans]


def test_the_reference_gives_the_2013_tools_rows(tool_rows):
    frames, *theirs = tool_rows
    headers, descriptors, _ = joined(REFERENCE.trajectories(frames))
    share, cosines = pair(headers, descriptors, *theirs)
    assert len(headers) == pytest.approx(len(theirs[0]), rel=0.01)
    assert share >= 0.99
    assert min(cosines) >= 0.999


def test_the_tuned_extractor_stays_close_to_the_2013_tool(tool_rows):
    """Its flow differs slightly, and seeding then diverges, so fewer rows pair up. Their distribution must agree."""
    frames, *theirs = tool_rows
    headers, descriptors, _ = joined(IDT(octaves=False).trajectories(frames))
    assert len(headers) == pytest.approx(len(theirs[0]), rel=0.05)
    assert min(pair(headers, descriptors, *theirs)[1]) >= 0.99
    ours, expected = descriptors[:, 30:].mean(0), theirs[1][:, 30:].mean(0)
    assert np.linalg.norm(ours - expected) < 0.02 * np.linalg.norm(expected)


@pytest.mark.parametrize(
    ("settings", "levels"),
    [
        ({"octaves": False, "skip_finest_from": 1}, {1, 2, 3, 4, 5}),
        ({}, {0, 2, 4}),
        ({"skip_finest_from": 1}, {1, 3, 5}),
    ],
)
def test_with_fewer_levels_it_gives_the_tools_rows_of_those(tool_rows, settings, levels):
    frames, their_headers, their_descriptors = tool_rows
    first, *rest = frames
    headers, descriptors, _ = joined(IDT(**settings).trajectories([first, *rest]))
    ours, theirs = (np.rint(2 * np.log2(each[:, SCALE])) for each in (headers, their_headers))
    kept = np.isin(theirs, [*levels, len(REFERENCE.levels(first.shape[:2])) - 1])
    assert set(ours) <= set(theirs[kept])
    assert len(headers) == pytest.approx(kept.sum(), rel=0.1)
    ours, expected = descriptors[:, 30:].mean(0), their_descriptors[kept, 30:].mean(0)
    assert np.linalg.norm(ours - expected) < 0.04 * np.linalg.norm(expected)


def test_a_limit_for_each_frame_keeps_an_even_choice_of_the_same_tracks():
    frames = moving_patch((1.5, 0.5), shape=(120, 160), n_frames=40)
    (headers, values, _), (few, few_values, _) = (joined(IDT(per_frame=n).trajectories(frames)) for n in (None, 6))
    counts, kept = (np.bincount(each[:, END_FRAME].astype(int)) for each in (headers, few))
    assert counts.max() > 12
    np.testing.assert_array_equal(kept, counts.clip(max=6))
    distances, partners = KDTree(headers).query(few)
    assert not distances.any()
    np.testing.assert_allclose(few_values, values[partners], atol=5e-3)


def test_a_followed_homography_is_the_cameras_until_most_points_disagree():
    truth = np.array([[1.002, 0.001, 0.3], [-0.001, 0.999, -0.2], [2e-6, 0, 1]])
    grid = np.dstack(np.meshgrid(np.arange(160.0), np.arange(120.0))).astype(np.float32)
    flow, points = (
        (cv2.perspectiveTransform(grid, truth) - grid).transpose(2, 0, 1).copy(),
        grid[::8, ::8].reshape(-1, 2),
    )
    flow[0, :, :30] += 3
    np.testing.assert_allclose(camera.follow_homography(points, flow, np.eye(3)), truth, atol=1e-4)
    flow[0, :, 30:80] += 3
    assert camera.follow_homography(points, flow, np.eye(3)) is None
