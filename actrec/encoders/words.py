"""Encoders over a codebook, and the three classic ones: vector quantisation, soft assignment and VLAD.

Letters: n rows, d dimensions, m words.
"""

from abc import abstractmethod
from collections.abc import Iterable, Sequence
from typing import Any, ClassVar, Self

import torch
from pydantic import PositiveFloat, PositiveInt
from torch import Tensor, nn

from actrec.core.descriptors import Channel, Descriptors, columns
from actrec.core.errors import ActrecError
from actrec.core.settings import checked
from actrec.core.stage import State, sections
from actrec.encoders.base import Encoder, Fitting
from actrec.encoders.codebook import Codebook, Kind, final_size, fit_codebook
from actrec.encoders.normalization import Normalization, join

VIDEO_ROWS_PER_WORD = 8
LEAST_OFFSET = 1e-3  # anything shorter is rounding, and is not scaled up


class CodebookEncoder(Encoder):
    """An encoder with words.

    Each channel has a codebook of its own, against which its descriptors are coded and pooled.

    A global codebook has `n_words`, and a class-specific one `words_per_class` for each class. The agglomerative one
    clusters both sets of words into half their number.
    """

    version: ClassVar[int] = 2
    asked: Tensor

    @checked
    def __init__(
        self,
        *,
        codebook: Kind = "agglomerative",
        n_words: PositiveInt = 200,
        words_per_class: PositiveInt = 2,
        n_iterations: PositiveInt = 25,
        n_samples: PositiveInt = 100_000,
        normalization: Normalization = "l2",
    ) -> None:
        super().__init__()
        self.codebook, self.n_words, self.words_per_class = codebook, n_words, words_per_class
        self.n_iterations, self.n_samples, self.normalization = n_iterations, n_samples, normalization
        self.channels = nn.ModuleList()

    @abstractmethod
    def pool(self, codebook: Codebook, x: Tensor) -> Tensor:
        """The pooled codes of some rows `x` (n, d) of one channel, as a flat vector."""

    def merge(self, codebook: Codebook, first: Tensor, second: Tensor) -> Tensor:
        """From `pool` of two sets of rows to that of their union."""
        return first + second

    def finish(self, codebook: Codebook, pooled: Tensor, n_rows: int) -> Tensor:
        """A channel's vector, before normalisation."""
        return pooled / n_rows

    def channel_size(self, n_words: int, n_features: int) -> int:
        return n_words

    @property
    def codebooks(self) -> list[Codebook]:
        return [codebook for codebook in self.channels if isinstance(codebook, Codebook)]

    @property
    def supervised(self) -> bool:
        return self.codebook != "global"

    def _words_for(self, n_classes: int) -> int:
        return final_size(self.codebook, self.n_words, self.words_per_class * n_classes)

    def max_size(self, channels: Sequence[Channel], n_classes: int) -> int:
        return sum(self.channel_size(self._words_for(n_classes), channel.size) for channel in channels)

    def _fit(self, job: Fitting) -> None:
        sample, channels, seed, device, targets = job
        if targets is None and self.supervised:
            raise ActrecError(f"The {self.codebook} codebook needs `targets`: the classes of each descriptor's video.")
        classes = torch.zeros(len(sample.values), 0) if targets is None else torch.as_tensor(targets, device=device)
        generator = torch.Generator().manual_seed(seed)
        self.channels = nn.ModuleList(
            fit_codebook(
                torch.as_tensor(sample.values[:, span], device=device).contiguous(),
                classes,
                self.codebook,
                n_words=self.n_words,
                words_per_class=self.words_per_class,
                n_iterations=self.n_iterations,
                generator=generator,
            )
            for span in columns(channels).values()
        )
        self.register_buffer("asked", torch.tensor(self._words_for(classes.shape[1])))

    def forward(self, chunks: Iterable[Descriptors]) -> Tensor:
        codebooks, n_rows = self.codebooks, 0
        first, totals = codebooks[0].words, list[Tensor]()
        for values in (chunk.values for chunk in chunks if len(chunk.values)):
            parts = torch.as_tensor(values, device=first.device).split([book.words.shape[1] for book in codebooks], 1)
            pooled = [self.pool(book, x.contiguous()).double() for book, x in zip(codebooks, parts, strict=True)]
            totals = list(map(self.merge, codebooks, totals, pooled, strict=True)) if totals else pooled
            n_rows += len(values)
        if not n_rows:
            return first.new_zeros(sum(self.channel_size(*book.words.shape) for book in codebooks))
        vectors = [self.finish(book, total, n_rows) for book, total in zip(codebooks, totals, strict=True)]
        return join(vectors, self.normalization)

    def restore(self, state: State) -> None:
        self.channels = nn.ModuleList(Codebook(**channel) for channel in sections(state, "channels"))
        self.register_buffer("asked", state["asked"])

    def notes(self) -> list[str]:
        fitted, asked = len(self.codebooks[0].words), int(self.asked)
        shrunk = f"Too few descriptors for a codebook of {asked} words, so it has {fitted}."
        return [*self.changes, *[shrunk] * (fitted < asked)]


class VectorQuantization(CodebookEncoder):
    """The share of the descriptors that is nearest to each word: m values."""

    def pool(self, codebook: Codebook, x: Tensor) -> Tensor:
        return codebook.counts(codebook(x))


class SoftAssignment(CodebookEncoder):
    """Each descriptor divides one vote among all the words, in proportion to exp(-beta |x - word|^2): m values."""

    @checked
    def __init__(self, *, beta: PositiveFloat = 1.0, **shared: Any) -> None:
        super().__init__(**shared)
        self.beta = beta

    def pool(self, codebook: Codebook, x: Tensor) -> Tensor:
        return codebook.distances(x).mul_(-self.beta).softmax(1).sum(0)


class VLAD(CodebookEncoder):
    """For each word, the summed offsets of the descriptors nearest to it (Jegou et al., CVPR 2010): m d values.

    With `intra`, each word's part has unit length (Arandjelovic and Zisserman, CVPR 2013), so that the many cells of a
    background count no more than the few of an actor. `exact` turns `suited_to` off.
    """

    added_settings: ClassVar[dict[str, Any]] = {"intra": False, "exact": False}

    @checked
    def __init__(
        self,
        *,
        codebook: Kind = "global",
        n_words: PositiveInt = 256,
        intra: bool = True,
        exact: bool = False,
        **shared: Any,
    ) -> None:
        super().__init__(codebook=codebook, n_words=n_words, **shared)
        self.intra, self.exact = intra, exact

    def suited_to(self, n_videos: float, rows_per_video: float) -> Self:
        """Two videos compare only in the words that both use."""
        if self.exact or (most := max(rows_per_video / VIDEO_ROWS_PER_WORD, 1)) >= self.n_words:
            return self
        why = f"A video has about {rows_per_video:.0f} descriptors, so the global words are cut to {int(most)}."
        return self._changed(why, n_words=int(most))

    def finish(self, codebook: Codebook, pooled: Tensor, n_rows: int) -> Tensor:
        if not self.intra:
            return pooled / n_rows
        return nn.functional.normalize(pooled.unflatten(-1, codebook.words.shape), dim=-1, eps=LEAST_OFFSET).flatten(-2)

    def pool(self, codebook: Codebook, x: Tensor) -> Tensor:
        counts, sums = codebook.gather(x)
        return sums.addcmul_(counts, codebook.words, value=-1).flatten()

    def channel_size(self, n_words: int, n_features: int) -> int:
        return n_words * n_features
