"""Networks that train together, against torch's own layers and against training alone."""

import os
import subprocess
import sys

import pytest
import torch
from torch import nn

from actrec.classifiers import dense, hybrid
from actrec.classifiers.dense import StackAdam
from actrec.classifiers.hybrid import HybridClassifier
from actrec.classifiers.network import Network, initial_state
from actrec.classifiers.replay import Replayer
from actrec.classifiers.stack import StackModule
from actrec.core.epochs import Member
from actrec.core.errors import ActrecError
from actrec.core.logits import cross_entropy
from tests.runs import CHECKOUT
from tests.test_classifiers import CPU, TASK, blobs, fitted


def plain_copy(state):
    layers = []
    for index in range(2):
        weight = state[f"hidden.{index}.dense.weight"][0]
        layers += [nn.Linear(*weight.T.shape, bias=False), nn.BatchNorm1d(len(weight), momentum=1), nn.ReLU()]
        layers[-3].weight.data = weight.clone()
    layers.append(nn.Linear(*state["output.weight"][0].T.shape))
    layers[-1].weight.data, layers[-1].bias.data = (
        state["output.weight"][0].clone(),
        state["bias.weight"][0, :, 0].clone(),
    )
    return nn.Sequential(*layers).double()


@pytest.mark.parametrize(("device", "triton"), [("cpu", False), ("cuda", False), ("cuda", True)])
def test_a_stack_trains_as_torchs_layers_and_adam_do_in_float64(monkeypatch, device, triton):
    if device == "cuda" and not torch.cuda.is_available():
        pytest.skip("needs a GPU")
    if not triton:
        monkeypatch.setattr(dense, "_fused_step", lambda _: None)
    monkeypatch.setattr(dense, "BLOCK_VALUES", 1)  # so that the 150 units take three blocks
    states = [initial_state([20, 150, 150, 3], torch.Generator().manual_seed(seed)) for seed in range(3)]
    plain, stack = [plain_copy(state) for state in states], Network.stacked(states).to(device)
    optimizers, ours = [torch.optim.Adam(each.parameters(), 0.001) for each in plain], StackAdam(stack, rate=0.001)
    torch.manual_seed(0)
    for count in (3, 3, 3, 2, 2, 1):
        x, labels = torch.randn(32, count, 20), torch.randint(3, (32, count))
        ours.count, targets = count, labels[..., None] == torch.arange(3)
        ours.zero_grad()
        cross_entropy(stack(x.to(device), count, measure=True), targets.to(device), multi_label=False).sum().backward()
        ours.step()
        for index in range(count):
            optimizers[index].zero_grad()
            nn.functional.cross_entropy(plain[index](x[:, index].double()), labels[:, index]).backward()
            optimizers[index].step()
    x = torch.randn(9, 1, 20)
    expected = torch.stack([each.eval()(x[:, 0].double()) for each in plain], dim=1).float()
    torch.testing.assert_close(stack(x.to(device)).cpu(), expected, atol=2e-3, rtol=0)


def test_the_gpus_kernel_is_that_too_in_tritons_interpreter():
    """Triton picks its interpreter as it is imported, so this takes a process of its own."""
    pytest.importorskip("triton")
    code = f"""
import pytest
from actrec.classifiers import adam_kernel, dense
from tests import test_stacks
dense._fused_step, dense.Dense.gradient = lambda _: adam_kernel.fused_step, None
test_stacks.{test_a_stack_trains_as_torchs_layers_and_adam_do_in_float64.__name__}(pytest.MonkeyPatch(), "cpu", True)
"""
    done = subprocess.run(
        [sys.executable, "-c", code], cwd=CHECKOUT, env=os.environ | {"TRITON_INTERPRET": "1"}, check=False
    )
    assert done.returncode == 0


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
def test_replayed_steps_are_those_that_python_starts(monkeypatch):
    def curves():
        stack = [HybridClassifier(depth=3, width=64, max_epochs=8, batch_size=16, dropout=rate) for rate in (0.1, 0.6)]
        data = blobs(70, n_held_out=20)
        HybridClassifier.fit_together(stack, data, stack[0].reduce(data, torch.device("cuda"))[1], seed=0)
        return [each.curves() for each in stack]

    replayed = curves()
    monkeypatch.setattr(Replayer, "__call__", lambda _, step, given, kind: step(given))
    torch.testing.assert_close(replayed, curves(), atol=1e-4, rtol=1e-3)


def test_each_member_drops_its_own_share_and_keeps_the_mean():
    members = [Member(0, 0, rate, 1) for rate in (0, 0.3, 0.9)]
    start = initial_state([4, 2000, 2], torch.Generator().manual_seed(0))
    module, seen = StackModule(members, lambda *_: start, TASK, rate=1, device=CPU), []
    module.network.output.register_forward_pre_hook(lambda _, inputs: seen.append(inputs[0].detach()))
    module.all_logits(torch.randn(50, 1, 4, generator=torch.manual_seed(0)))
    alive = (seen[0] > 0).sum((0, 2))
    assert (alive / alive[0]).tolist() == pytest.approx([1, 0.7, 0.1], abs=0.01)
    assert (seen[0].mean((0, 2)) / seen[0][:, 0].mean()).tolist() == pytest.approx([1, 1, 1], abs=0.06)


@pytest.mark.parametrize("max_stack", [2, 32])
@pytest.mark.parametrize("reduction", ["pca", "supervised"])
def test_classifiers_fitted_together_are_those_fitted_alone(monkeypatch, reduction, max_stack):
    data, shared = blobs(45), {"reduction": reduction, "depth": 3, "width": 64, "max_epochs": 8, "batch_size": 16}
    shared["learning_rate"] = 0.02  # so that their best epochs differ
    data = data._replace(targets=data.targets.roll(1, 0).where(torch.arange(45)[:, None] % 4 == 0, data.targets))
    own = [{"dropout": 0}, {"dropout": 0.8}, {"dropout": 0.2, "seed": 7}, {"dropout": 0, "n_models": 3}]
    alone = [fitted(data, **shared, **settings) for settings in own]
    monkeypatch.setattr(hybrid, "MAX_STACK", max_stack)
    together = [HybridClassifier(**shared, **settings) for settings in own]
    pca, inputs = together[0].reduce(data, CPU)
    HybridClassifier.fit_together(together, data, inputs, seed=0)
    assert len({len(each.curves()["refit_loss"]) for each in alone}) > 1
    for single, joint in zip(alone, together, strict=True):
        assert torch.equal(joint.scores(hybrid.reduced(pca, data.vectors)), single.scores(data.vectors))
        assert joint.notes() == single.notes()


def test_mixed_precision_follows_float32():
    exact, mixed = (
        fitted(blobs(45), depth=3, max_epochs=8, precision=each).curves() for each in ("32-true", "bf16-mixed")
    )
    assert mixed["train_loss"] != exact["train_loss"]
    assert mixed["train_loss"] == pytest.approx(exact["train_loss"], rel=0.05)


def test_settings_that_change_nothing_share_a_key():
    assert HybridClassifier(depth=1).key == HybridClassifier(depth=1, width=8, dropout=0).key
    for settings in ({"depth": 2}, {"depth": 1, "reduction": "supervised"}):
        assert HybridClassifier(**settings).key != HybridClassifier(**settings, width=8).key


def test_a_network_that_diverges_is_an_error():
    with pytest.raises(ActrecError, match="diverged"):
        fitted(blobs(18, n_held_out=0), learning_rate=1e38, max_epochs=4)
