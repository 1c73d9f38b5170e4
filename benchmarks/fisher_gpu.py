"""Fitting and Fisher encoding on a GPU: all five channels with their PCA, on generated descriptors.

    python benchmarks/fisher_gpu.py [--device cuda] [--rows 4000000]

It needs no videos, Hydra or W&B. The work on a GPU does not depend on the descriptors' values.
"""

import argparse

import bare_host  # noqa: F401
import numpy as np
import torch
from timing import alike, race

from actrec.core.descriptors import Channel, Descriptors
from actrec.encoders.fisher import FisherEncoder

CHANNELS = [Channel(*pair) for pair in {"shape": 30, "hog": 96, "hof": 108, "mbhx": 96, "mbhy": 96}.items()]
CHECKED_ROWS = 20_000


def generated(n_rows: int, device: torch.device) -> tuple[torch.Tensor, torch.Tensor]:
    torch.manual_seed(0)
    values = torch.rand(512, 426, device=device)[torch.randint(512, (n_rows,), device=device)].mul_(0.1)
    return values.add_(torch.rand_like(values), alpha=0.2), torch.rand(n_rows, 3, device=device)


def exact(encoder: FisherEncoder, values: torch.Tensor, positions: torch.Tensor) -> np.ndarray:
    """Straight from the formulas, in float64."""
    parts = []
    for layer, x in zip(
        encoder.fitted_channels, values.double().split([size for _, size, *_ in CHANNELS], 1), strict=True
    ):
        x, gmm = torch.cat([(x - layer.pca.mean) @ layer.pca.components.double().T, positions], 1), layer.gmm
        z = (x[:, None] - gmm.means) / gmm.variances.sqrt()
        shares = (gmm.weights.log() - (z**2 + gmm.variances.log()).sum(2) / 2).softmax(1)[..., None]
        part = torch.stack([(shares * z).sum(0), (shares * (z**2 - 1)).sum(0) / 2**0.5]) / gmm.weights[:, None].sqrt()
        parts.append(torch.nn.functional.normalize((part.sign() * part.abs().sqrt()).flatten(), dim=0))
    vector = torch.cat(parts)
    return (vector.sign() * vector.abs().sqrt()).cpu().numpy()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--device", type=torch.device, default="cuda")
    parser.add_argument("--rows", type=int, default=4_000_000)
    options = parser.parse_args()
    (values, positions), encoder = generated(options.rows, options.device), FisherEncoder()
    on_host = Descriptors(values.cpu().numpy(), positions.cpu().numpy())

    def fit() -> None:
        encoder.fit(Descriptors(*(x[: encoder.n_samples] for x in on_host)), CHANNELS, device=options.device)
        encoder([]).cpu()

    print(f"Fitting on {min(encoder.n_samples, options.rows):,} rows: {race(fit)[0].seconds:.2f} s")
    [timed] = race(lambda: encoder([(values, positions)]).cpu(), rounds=7)
    print(f"Encoding from the device's memory: {options.rows / timed.seconds / 1e6:.1f} million trajectories a second")
    few = values[:CHECKED_ROWS], positions[:CHECKED_ROWS]
    print(f"Against float64: {alike(encoder([few]).cpu(), exact(encoder, *few))[0]}")


if __name__ == "__main__":
    main()
