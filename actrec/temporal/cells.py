"""A recording as cells of a few frames, each with a short vector for the temporal model.

Letters: n cells, f features. Frames are those at the working rate.
"""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Executor
from functools import partial
from itertools import pairwise
from typing import ClassVar, NamedTuple

import numpy as np
import torch
from pydantic import PositiveInt
from torch import Tensor, nn

from actrec.core.descriptors import Descriptors, columns
from actrec.core.settings import checked
from actrec.core.stage import Stage, State, sections
from actrec.core.threads import map_ahead
from actrec.encoders.base import Encoder
from actrec.encoders.pca import PCA, Projection, fit_axes, fit_pca
from actrec.features.base import BatchExtractor, Extractor
from actrec.features.outline import OUTLINE

REACHES = (1, 5)  # the cells on each side that a cell's two windows take in
BLOCK_CELLS = 96
CELLS_A_CALL = 6  # encoding so many costs as much as beginning anew
CLIP_BLOCK_FRAMES = 256
SAMPLED_WINDOWS = 1024
OUTLINE_AXES = 16
FEW_ROWS_A_FRAME = 1.3
USUAL_LOG_ROWS = 2

Rows = Callable[[float, float], Descriptors]  # those whose t, in frames, lies between two times


class Footage(NamedTuple):
    """The descriptors of some `frames` of a recording: each branch's, and the outline's."""

    frames: range
    branches: Sequence[Rows]
    outline: Rows

    def edges(self, cell: int) -> np.ndarray:
        """The frames at which cells of this length begin, and the last one's end."""
        return np.append(self.frames[::cell], self.frames.stop)


class Encoding(NamedTuple):
    """A branch's extractor and fitted encoder."""

    extractor: Extractor
    encoder: Encoder


def timeless(rows: Descriptors) -> Descriptors:
    """A window has no beginning or end that its action shares, so t is put at the middle. This changes the rows."""
    rows.positions[:, 2] = 0.5
    return rows


def _nearest(rows: Rows, edges: np.ndarray, reach: float) -> tuple[Descriptors, np.ndarray]:
    """A network's windows are further apart than cells, so each cell takes the nearest one's rows."""
    found = rows(edges[0] - reach, edges[-1] + reach)
    times, firsts, counts = np.unique(found.positions[:, 2], return_index=True, return_counts=True)
    if not len(times):
        return found, np.zeros(len(edges), int)
    own = np.searchsorted((times[1:] + times[:-1]) / 2, (edges[1:] + edges[:-1]) / 2)
    picks = np.concatenate([firsts[index] + np.arange(counts[index]) for index in own])
    return Descriptors(*(array[picks] for array in found)), np.append(0, counts[own].cumsum())


def in_cells(rows: Rows, extractor: Extractor, edges: np.ndarray) -> tuple[Descriptors, np.ndarray]:
    """The descriptors of the cells between these frames, in order, and the row at which each cell's begin and end."""
    if isinstance(extractor, BatchExtractor):
        found, bounds = _nearest(rows, edges, extractor.reach)
        return timeless(found), bounds
    found = rows(edges[0], edges[-1])
    order = np.argsort(found.positions[:, 2], kind="stable")
    bounds = np.searchsorted(found.positions[order, 2], edges)
    return timeless(Descriptors(*(array[order] for array in found))), bounds


def _windows(
    encoding: Encoding, rows: Rows, edges: np.ndarray, cells: Sequence[int], reaches: Sequence[int]
) -> tuple[Tensor, np.ndarray]:
    """The vectors (reaches, n, d) of the windows about these `cells`, and the number of rows in each cell."""
    first, stop = max(cells[0] - max(reaches), 0), min(cells[-1] + 1 + max(reaches), len(edges) - 1)
    found, bounds = in_cells(rows, encoding.extractor, edges[first : stop + 1])
    middles = np.array(cells) - first
    spans = np.concatenate([np.stack([middles - reach, middles + reach + 1], 1) for reach in reaches])
    vectors = encoding.encoder.windows(found, bounds, spans.clip(0, stop - first))
    return vectors.unflatten(0, (len(reaches), -1)), np.diff(bounds)[middles]


def _neighbours(places: Sequence[tuple[int, int]], reach: int) -> list[list[int]]:
    """Runs of indices of these places, each a stretch's number and a cell, whose windows are quicker made together."""
    found: list[list[int]] = []
    for index, (owner, cell) in enumerate(places):
        first, last = (places[found[-1][end]] if found else (-1, 0) for end in (0, -1))
        if owner != last[0] or cell - last[1] > 2 * reach + CELLS_A_CALL or cell - first[1] >= BLOCK_CELLS:
            found.append([])
        found[-1].append(index)
    return found


def _outlines(footage: Footage, edges: np.ndarray) -> Tensor:
    """The mean in each cell."""
    found, bounds = in_cells(footage.outline, OUTLINE, edges)
    sums = np.vstack([np.zeros_like(found.values, shape=(1, found.values.shape[1])), found.values]).cumsum(0, float)
    return torch.as_tensor(np.diff(sums[bounds], axis=0) / np.diff(bounds).clip(1)[:, None], dtype=torch.float32)


def _reduced(projection: Projection, vectors: Tensor) -> Tensor:
    """At a length that gives each value a variance near 1. A window without descriptors stays zero."""
    unit = nn.functional.normalize(projection(vectors)) * vectors.any(1, keepdim=True)
    return unit.cpu() * unit.shape[1] ** 0.5


def _outline_axes(x: Tensor) -> PCA:
    """Scaled to a variance of 1, or less where the picture hardly ever changes."""
    pca = fit_pca(x, OUTLINE_AXES)
    return PCA(pca.mean, pca.components / pca(x).square().mean().sqrt().clamp(min=0.01))


class CellReduction(Stage):
    """Makes the vector of each cell, which lasts so many `frames`.

    It holds each branch's vectors of a short and a long window on up to so many principal `axes`, how many descriptors
    the first branch has there, and the picture's outline. The outline's edges fade as motion grows: they would
    otherwise teach what each person and place looks like.
    """

    version: ClassVar[int] = 1

    @checked
    def __init__(self, *, frames: PositiveInt, axes: PositiveInt) -> None:
        super().__init__()
        self.frames, self.axes = frames, axes
        self.projections, self.outline = nn.ModuleList(), nn.ModuleList()

    def fit(
        self, encodings: Sequence[Encoding], footage: Sequence[Footage], *, pool: Executor, device: torch.device
    ) -> None:
        """On windows that are spread evenly over all the `footage`."""
        edges = [each.edges(self.frames) for each in footage]
        ends = np.cumsum([len(own) - 1 for own in edges])
        picks = np.linspace(0, ends[-1], min(SAMPLED_WINDOWS, ends[-1]), endpoint=False).astype(int)
        owners = np.searchsorted(ends, picks, side="right")
        places = list(zip(owners.tolist(), (picks - np.append(0, ends)[owners]).tolist(), strict=True))

        def sample(branch: int, reach: int) -> Tensor:
            vectors = torch.empty(len(places), len(encodings[branch].encoder([])))

            def fill(rows: list[int]) -> None:
                owner, cells = places[rows[0]][0], [places[row][1] for row in rows]
                own = footage[owner].branches[branch]
                vectors[rows[0] : rows[-1] + 1] = _windows(encodings[branch], own, edges[owner], cells, [reach])[0][0]

            list(pool.map(fill, _neighbours(places, reach)))
            return vectors

        self.projections = nn.ModuleList(
            Projection.of(fit_axes(sample(branch, reach), self.axes, device))
            for branch in range(len(encodings))
            for reach in REACHES
        )
        outlines = torch.cat([_outlines(footage[owner], edges[owner][cell : cell + 2]) for owner, cell in places])
        self.outline = nn.ModuleList(_outline_axes(outlines[:, span]) for span in columns(OUTLINE.channels).values())

    def restore(self, state: State) -> None:
        self.projections = nn.ModuleList(Projection(**each) for each in sections(state, "projections"))
        self.outline = nn.ModuleList(PCA(**each) for each in sections(state, "outline"))

    def _projections(self, branch: int) -> list[Projection]:
        return list(self.projections[len(REACHES) * branch :][: len(REACHES)])  # type: ignore[arg-type]

    def of_branches(self, features: Tensor) -> Tensor:
        """The columns that come from the encoders."""
        return features[:, : sum(len(each.get_buffer("components")) for each in self.projections)]

    def _beside(self, outlines: Tensor, rows_a_frame: np.ndarray) -> list[Tensor]:
        """The features that come from no encoder. How much changes comes several times, so that dropout spares it."""
        rows, device = torch.as_tensor(rows_a_frame, dtype=torch.float32)[:, None], next(self.buffers()).device
        spans = list(columns(OUTLINE.channels).values())
        edges, change = (pca(outlines[:, span].to(device)).cpu() for pca, span in zip(self.outline, spans, strict=True))
        usual = self.outline[1].get_buffer("mean").mean().clamp(min=1e-3).cpu()
        amount = (
            (2 * outlines[:, spans[1]].mean(1, keepdim=True) / usual).log1p().mul(2).sub(2).expand(-1, OUTLINE_AXES)
        )
        return [
            edges * FEW_ROWS_A_FRAME / (FEW_ROWS_A_FRAME + rows),
            change,
            amount,
            (4 * rows).log1p() - USUAL_LOG_ROWS,
        ]

    @torch.no_grad()
    def block(self, encodings: Sequence[Encoding], footage: Footage, edges: np.ndarray, cells: range) -> Tensor:
        """The features (n, f) of some of the `cells` between these `edges`, in float16."""
        parts, counts, own = list[Tensor](), [], edges[cells.start : cells.stop + 1]
        for branch, (encoding, rows) in enumerate(zip(encodings, footage.branches, strict=True)):
            vectors, count = _windows(encoding, rows, edges, cells, REACHES)
            parts += map(_reduced, self._projections(branch), vectors, strict=True)
            counts.append(count)
        return torch.cat([*parts, *self._beside(_outlines(footage, own), counts[0] / np.diff(own))], 1).half()

    def blocks(self, encodings: Sequence[Encoding], footage: Footage, pool: Executor, ahead: int) -> Iterator[Tensor]:
        """Those of all its cells, a block at a time."""
        cells = range(len(edges := footage.edges(self.frames)) - 1)
        blocks = (cells[start : start + BLOCK_CELLS] for start in cells[::BLOCK_CELLS])
        return map_ahead(pool, partial(self.block, encodings, footage, edges), blocks, ahead)

    @torch.no_grad()
    def clip(self, encodings: Sequence[Encoding], footage: Footage) -> tuple[Tensor, float]:
        """The unit vector of all the footage as one window, and the first branch's descriptors a frame."""
        edges, parts, counts = footage.edges(CLIP_BLOCK_FRAMES), list[Tensor](), [0] * len(encodings)

        def chunks(branch: int) -> Iterator[Descriptors]:
            for start, stop in pairwise([-np.inf, *edges[1:-1].tolist(), np.inf]):
                if len((found := footage.branches[branch](start, stop)).values):
                    counts[branch] += len(found.values)
                    yield timeless(found)

        for branch, (_, encoder) in enumerate(encodings):
            parts.append(_reduced(self._projections(branch)[-1], encoder(chunks(branch))[None]))
        outlines = [_outlines(footage, np.array(pair)) * (pair[1] - pair[0]) for pair in pairwise(edges)]
        density = counts[0] / len(footage.frames)
        beside = self._beside(torch.cat(outlines).sum(0, keepdim=True) / len(footage.frames), np.array([density]))
        return nn.functional.normalize(torch.cat([*parts, *beside], 1))[0], density
