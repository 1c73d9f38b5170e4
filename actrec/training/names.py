"""What a run's backbones read in the classes' names."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from torch import Tensor

from actrec.cache.descriptors import DescriptorStore
from actrec.cache.fitted import cached_tensors
from actrec.cache.store import make_key
from actrec.encoders.average import Average
from actrec.encoders.base import Encoder
from actrec.features.base import Features
from actrec.features.deep.prompts import class_vectors, sentences_for
from actrec.features.deep.transformer import VideoAndText
from actrec.video.file import content_of


def text_reader(features: Features, encoder: Encoder) -> VideoAndText | None:
    """The backbone, if sentences lie in the space of the branch's vectors. Only the plain mean keeps that space."""
    is_mean = isinstance(encoder, Average) and encoder.normalization == "l2"
    return features if is_mean and isinstance(features, VideoAndText) and features.reads_text else None


class Names(NamedTuple):
    classes: Sequence[str]
    descriptions: Mapping[str, str]

    def key(self, encoder: Encoder, store: DescriptorStore) -> str | None:
        """Stands for the `vectors`."""
        if not (reader := text_reader(store.features, encoder)):
            return None
        return make_key(sentences_for(*self), reader.key, list(map(content_of, reader.text_files())))

    def vectors(self, encoder: Encoder, store: DescriptorStore) -> Tensor | None:
        """The classes (c, d) in a branch's space, if it reads text."""
        if not (reader := text_reader(store.features, encoder)):
            return None
        path = store.cache.path("fitted", make_key(self.key(encoder, store)))
        stored = cached_tensors(store.cache, path, lambda: {"names": class_vectors(reader, sentences_for(*self))})
        return stored["names"]
