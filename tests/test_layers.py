"""`actrec.nn`"""

import numpy as np
import pytest
import torch
from torch.func import functional_call

from actrec import nn
from actrec.core.descriptors import Channel, Descriptors
from actrec.encoders import rvlad, words
from actrec.encoders.fisher import FisherEncoder

NEW = {
    "fisher": lambda: nn.FisherVector(4, 3),
    "fisher with all": lambda: nn.FisherVector(
        (1, 3), 2, n_reduced=(1, 2), sta=True, double_norm=True, pyramid=True, spatial=True
    ),
    "vlad": lambda: nn.VLAD(4, 3),
    "rvlad": lambda: nn.RVLAD(4, 3),
    "rvlad by words": lambda: nn.RVLAD((2, 2), 3, residual="codeword", normalization="power_l2"),
    "llc": lambda: nn.LLC(4, 5, n_neighbors=3),
    "hfv": lambda: nn.HFV(4, 5, n_neighbors=3),
}
CODEBOOK = {"codebook": "global", "n_words": 8}
ENCODERS = [
    FisherEncoder(n_components=4),
    FisherEncoder(n_components=3, sta=False, double_norm=False, pyramid=True, spatial=True),
    words.VLAD(**CODEBOOK),
    rvlad.RVLAD(**CODEBOOK, normalization="power_l2"),
    rvlad.LLC(**CODEBOOK),
    rvlad.HFV(**CODEBOOK, llc_weight=0.5),
]


def batch(lengths, width=4, dtype=torch.float32):
    torch.manual_seed(0)
    mask = torch.arange(max(lengths)) < torch.tensor(lengths)[:, None]
    return torch.randn(*mask.shape, width, dtype=dtype), mask, torch.rand(*mask.shape, 3, dtype=dtype)


@pytest.mark.parametrize("name", NEW)
def test_gradients_for_the_inputs_and_the_parameters_are_right(name):
    x, mask, positions = batch([24, 19], dtype=torch.float64)
    names, values = zip(*(layer := NEW[name]().double()).named_parameters(), strict=True)

    def call(x, *parameters):
        return functional_call(layer, dict(zip(names, parameters, strict=True)), (x, mask, positions))

    assert torch.autograd.gradcheck(call, (x.requires_grad_(), *values), eps=1e-7, atol=1e-4, fast_mode=True)


@pytest.mark.parametrize("name", NEW)
def test_padding_counts_for_nothing_every_parameter_moves_and_the_state_loads(name):
    (x, mask, positions), layer = batch([30, 7, 0]), NEW[name]()
    x = x.where(mask[..., None], torch.nan).requires_grad_()
    vectors = layer(x, mask, positions)
    assert vectors.shape == (3, layer.size)
    assert vectors.norm(dim=1).tolist() == pytest.approx([1, 1, 0])
    torch.testing.assert_close(layer(x[1:2, :7], positions=positions[1:2, :7])[0], vectors[1], atol=1e-3, rtol=0)
    before = [each.clone() for each in layer.parameters()]
    (vectors * torch.randn_like(vectors)).sum().backward()
    torch.optim.SGD(layer.parameters(), 0.01).step()
    assert x.grad.isfinite().all()
    assert not any(
        torch.equal(old, new) or new.isnan().any() for old, new in zip(before, layer.parameters(), strict=True)
    )
    (other := NEW[name]()).load_state_dict(layer.state_dict())
    assert torch.equal(other(x, mask, positions), layer(x, mask, positions))
    streamed = layer.to_encoder()([Descriptors(x[0].detach().numpy(), positions[0].numpy())])
    torch.testing.assert_close(streamed, layer(x, mask, positions)[0], atol=2e-3, rtol=0)


@pytest.mark.parametrize("device", ["cpu", "cuda"])
@pytest.mark.parametrize("encoder", ENCODERS, ids=lambda each: type(each).__name__)
def test_a_layer_from_a_fitted_encoder_gives_its_vectors(encoder, device):
    if device == "cuda" and not torch.cuda.is_available():
        pytest.skip("needs a GPU")
    x, mask, positions = batch([400, 90, 1], width=14)
    videos = [
        Descriptors(values[own].numpy(), places[own].numpy())
        for values, own, places in zip(x, mask, positions, strict=True)
    ]
    encoder.fit(Descriptors.joined(videos), [Channel("a", 6), Channel("b", 8)])
    layer = nn.LAYERS[type(encoder)].from_encoder(encoder).to(device)
    found = layer(*(each.to(device) for each in (x, mask, positions))).detach().cpu()
    for again in (encoder, layer.cpu().to_encoder()):
        np.testing.assert_allclose(found, [again([video]) for video in videos], atol=2e-3)


def test_a_wrong_input_is_named():
    with pytest.raises(ValueError, match=r"Expected x of \(batch, rows, 4\).*got \(5, 4\)"):
        nn.VLAD(4, 2)(torch.zeros(5, 4))
    with pytest.raises(ValueError, match="needs `positions`"):
        nn.FisherVector(4, 2, sta=True)(torch.zeros(1, 5, 4))
