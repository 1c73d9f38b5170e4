"""Codebooks by k-means: global, class-specific, and the agglomerative one that merges the two.

Letters: n rows, d dimensions, m words, c classes.
"""

import math
from typing import Literal

import numpy as np
import torch
from torch import Tensor, nn

from actrec.core.linalg import inner, is_plain, rows_at_once
from actrec.core.threads import Spread, spreading
lazy from actrec.encoders import kernels

Kind = Literal["global", "class_specific", "agglomerative"]

MIN_ROWS_PER_WORD = 3
SEEDING_ROWS_PER_WORD = 16


def smallest(values: Tensor, count: int) -> Tensor:
    """The places (n, count) of the smallest in each row of `values`, the least first."""
    if not is_plain(values):
        return values.topk(count, largest=False).indices
    return torch.from_numpy(kernels.smallest(values.numpy(), count))


class Codebook(nn.Module):
    """Words to code descriptors against. `words` is (m, d) float32."""

    words: Tensor
    squares: Tensor

    def __init__(self, words: Tensor) -> None:
        super().__init__()
        self.register_buffer("words", words)
        self.register_buffer("squares", words.square().sum(1), persistent=False)

    def _excess(self, x: Tensor) -> Tensor:
        """The squared distances, less each row's own square."""
        products = inner(x, self.words)
        return torch.add(self.squares, products, alpha=-2, out=None if products.requires_grad else products)

    def distances(self, x: Tensor) -> Tensor:
        """The squared distances (n, m) from the rows of `x` (n, d) to the words."""
        return self._excess(x).add_(torch.linalg.vector_norm(x, dim=1, keepdim=True).square()).clamp_(min=0)

    def forward(self, x: Tensor) -> Tensor:
        """The index (n,) of each row's nearest word."""
        return smallest(self._excess(x), 1)[:, 0]

    def counts(self, nearest: Tensor) -> Tensor:
        """How often each word (m,) is named. Unlike `bincount`, it does not make a GPU wait."""
        return nearest.new_zeros(len(self.words)).scatter_add_(0, nearest, torch.ones_like(nearest))

    def gather(self, x: Tensor) -> tuple[Tensor, Tensor]:
        """For each word, the number (m, 1) and the sum (m, d) of the rows that are nearest to it."""
        if x.is_cpu:
            found = kernels.gather(inner(x, self.words).numpy(), self.squares.numpy(), x.numpy())
            return torch.from_numpy(found[0]), torch.from_numpy(found[1])
        ranked, order = self(x).sort(stable=True)  # unlike `index_add`, this repeats its rounding
        edges = torch.searchsorted(ranked, torch.arange(len(self.words) + 1, device=x.device))
        return edges.diff()[:, None], nn.functional.embedding_bag(order, x.contiguous(), edges[:-1], mode="sum")


def seed_words(x: Tensor, n_words: int, generator: torch.Generator) -> Tensor:
    """k-means++ on a sample of the rows: each next word is drawn by its squared distance from those before."""
    x = x[torch.randperm(len(x), generator=generator)[: max(SEEDING_ROWS_PER_WORD * n_words, 1024)].to(x.device)]
    rows = x.cpu().numpy()  # the steps are many and small, which suits NumPy
    squares = np.einsum("ij,ij->i", rows, rows)
    picks, gaps = [0], np.full_like(squares, np.inf)
    for draw in torch.rand(n_words - 1, generator=generator).tolist():
        np.minimum(gaps, np.maximum(squares + rows @ (-2 * rows[picks[-1]]) + squares[picks[-1]], 0), out=gaps)
        reach = gaps.cumsum(dtype=float)
        picks.append(min(int(reach.searchsorted(draw * reach[-1], side="right")), len(x) - 1))
    return x[picks]


def lloyd(x: Tensor, words: Tensor, n_iterations: int, spread_over: Spread = map) -> Tensor:
    """Move each word to the mean of its rows, until none moves. A word that draws no rows stays where it is."""
    n_chunks = math.ceil(len(x) / rows_at_once(x.device))
    chunks = x.tensor_split(n_chunks + n_chunks % 2 if n_chunks > 1 else 1)  # even, so that no thread is left with one
    for _ in range(n_iterations):
        gathered = iter((spread_over if len(chunks) > 1 else map)(Codebook(words).gather, chunks))
        counts, sums = next(gathered)
        for more, total in gathered:
            counts, sums = counts + more, sums.double().add_(total)
        words, before = torch.where(counts > 0, sums / counts, words).float(), words
        if torch.equal(words, before):
            break
    return words


def final_size(kind: Kind, n_global: int, n_specific: int) -> int:
    return {"global": n_global, "class_specific": n_specific, "agglomerative": (n_global + n_specific) // 2}[kind]


def fit_codebook(
    x: Tensor,
    targets: Tensor,
    kind: Kind,
    *,
    n_words: int,
    words_per_class: int,
    n_iterations: int,
    generator: torch.Generator,
) -> Codebook:
    """From rows `x` (n, d) and their bool `targets` (n, c). With too few rows, it has fewer words than asked for."""

    def kmeans(rows: Tensor, wanted: int, rows_per_word: int = MIN_ROWS_PER_WORD) -> Tensor:
        size = max(min(wanted, len(rows) // rows_per_word), 1)
        return lloyd(rows, seed_words(rows, size, generator), n_iterations, spread_over)

    with spreading(x.device) as spread_over:
        parts = [] if kind == "class_specific" else [kmeans(x, n_words)]
        if kind != "global":
            parts += [kmeans(x[rows], words_per_class) for rows in targets.T if rows.any()]
        words = torch.cat(parts)
        return Codebook(kmeans(words, len(words) // 2, rows_per_word=1) if kind == "agglomerative" else words)
