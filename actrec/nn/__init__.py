"""The encoders as differentiable layers.

`layer(x, mask=None)` takes descriptors (batch, rows, features), with a bool (batch, rows) that is true for the rows
that count, and gives (batch, `layer.size`). `from_encoder` starts a layer from a fitted encoder, and
`to_encoder` goes back.
"""

from actrec.encoders import rvlad, words
from actrec.encoders.base import Encoder
from actrec.encoders.fisher import FisherEncoder
from actrec.nn.codebook import HFV, LLC, RVLAD, VLAD, CodebookLayer
from actrec.nn.fisher import FisherVector

__all__ = ["HFV", "LLC", "RVLAD", "VLAD", "FisherVector"]

LAYERS: dict[type[Encoder], type[FisherVector] | type[CodebookLayer]] = {
    FisherEncoder: FisherVector,
    words.VLAD: VLAD,
    rvlad.RVLAD: RVLAD,
    rvlad.LLC: LLC,
    rvlad.HFV: HFV,
}
