"""Jointed figures, drawn doing actions before a moving camera. Looks never depend on the action."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import cv2
import numpy as np

HEIGHT, WIDTH = 144, 192
FRAMES = 64
_MARGIN = 48


class Pose(NamedTuple):
    """Joint angles in radians from straight down, positive away from the body; left limb first.

    `travel` is the hips' sideways offset in body heights. The lower foot always rests on the ground.
    """

    arms: tuple[float, float] = (0.25, 0.25)
    forearms: tuple[float, float] = (0.1, 0.1)
    thighs: tuple[float, float] = (0.1, 0.1)
    shins: tuple[float, float] = (0.1, 0.1)
    travel: float = 0.0


def _jumping_jack(swing: float, _: float) -> Pose:
    arm, leg = 0.3 + 2.3 * swing, 0.05 + 0.4 * swing
    return Pose((arm, arm), (arm + 0.2, arm + 0.2), (leg, leg), (leg, leg))


def _squat(swing: float, _: float) -> Pose:
    return Pose(thighs=(0.1 + 1.2 * swing,) * 2, shins=(0.1 - 0.6 * swing,) * 2)


def _wave(swing: float, _: float) -> Pose:
    return Pose(arms=(1.7, 1.7), forearms=(2.0 + 1.5 * swing,) * 2)


def _step(direction: int) -> Callable[[float, float], Pose]:
    def pose(swing: float, progress: float) -> Pose:
        leg = (0.05 + 0.35 * swing,) * 2
        return Pose(thighs=leg, shins=leg, travel=direction * (progress - 0.5))

    return pose


# From the place in the cycle (0 to 1 and back) and in the clip (0 to 1) to a pose.
ACTIONS: dict[str, Callable[[float, float], Pose]] = {
    "jumping_jack": _jumping_jack,
    "squat": _squat,
    "step_left": _step(-1),
    "step_right": _step(1),
    "wave": _wave,
}
# Those that only the recordings have.
PAUSES: dict[str, Callable[[float, float], Pose]] = {
    "rest": lambda *_: Pose(),
    "wander": lambda swing, progress: _step(1)(swing, 0.5 + 0.3 * np.sin(2 * np.pi * progress)),
}


def _scenery(rng: np.random.Generator) -> np.ndarray:
    size = (WIDTH + 2 * _MARGIN, HEIGHT + 2 * _MARGIN)
    scene = cv2.resize(rng.integers(40, 216, (5, 6, 3), np.uint8), size, interpolation=cv2.INTER_CUBIC)
    for _ in range(rng.integers(40, 90)):
        corner = rng.integers(0, size)
        far_corner = corner + rng.integers(4, 30, 2)
        cv2.rectangle(scene, corner.tolist(), far_corner.tolist(), rng.integers(30, 226, 3).tolist(), cv2.FILLED)
    return cv2.GaussianBlur(scene, (0, 0), 0.8)


def _bones(pose: Pose) -> list[tuple[np.ndarray, np.ndarray, float]]:
    """Each body part's two ends and thickness, in body heights, with the ground at y = 0."""
    hips, neck = np.array([pose.travel, 0]), np.array([pose.travel, -0.33])
    bones = [(hips, neck, 0.15), (neck - (0, 0.1), neck - (0, 0.12), 0.14)]
    for index, side in enumerate((-1, 1)):
        limbs = [(hips, 0.24, pose.thighs, pose.shins), (neck, 0.18, pose.arms, pose.forearms)]
        for root, length, *angles in limbs:
            start = root + (0.05 * side, 0)
            for angle in angles:
                end = start + length * np.array([side * np.sin(angle[index]), np.cos(angle[index])])
                bones.append((start, end, 0.07))
                start = end
    ground = (0, max(end[1] for _, end, _ in bones))
    return [(start - ground, end - ground, thickness) for start, end, thickness in bones]


def film(script: Sequence[tuple[str, int]], rng: np.random.Generator) -> Iterator[np.ndarray]:
    """The (HEIGHT, WIDTH, 3) uint8 frames of one actor, in one place, doing each action for so many frames."""
    scenery = _scenery(rng)
    colours = rng.integers(0, 256, (len(_bones(Pose())), 3)).tolist()
    size, build = rng.uniform(65, 95), rng.uniform(0.8, 1.3)
    feet = _MARGIN + np.array([WIDTH * rng.uniform(0.4, 0.6), HEIGHT * rng.uniform(0.8, 0.9)])
    period, phase = rng.uniform(18, 34), rng.uniform(0, 2 * np.pi)
    # The camera sways in x, y, roll (degrees) and zoom.
    sway, sway_period, sway_phase = rng.uniform(0.3, 1, 4) * (16, 7, 2, 0.05), rng.uniform(50, 130, 4), rng.random(4)
    steps = ((action, own / length) for action, length in script for own in range(length))
    for frame, (action, progress) in enumerate(steps):
        scene = scenery.copy()
        pose = (ACTIONS | PAUSES)[action]((1 + np.sin(2 * np.pi * frame / period + phase)) / 2, progress)
        for (*ends, thickness), colour in zip(_bones(pose), colours, strict=True):
            start, end = np.round(16 * (feet + size * np.array(ends))).astype(int).tolist()
            cv2.line(scene, start, end, colour, round(thickness * size * build), cv2.LINE_AA, shift=4)
        x, y, roll, zoom = sway * np.sin(2 * np.pi * (frame / sway_period + sway_phase))
        view = cv2.getRotationMatrix2D((_MARGIN + WIDTH / 2, _MARGIN + HEIGHT / 2), roll, 1 + zoom)
        view[:, 2] += (x - _MARGIN, y - _MARGIN)
        yield cv2.warpAffine(scene, view, (WIDTH, HEIGHT))
