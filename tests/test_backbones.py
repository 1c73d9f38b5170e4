"""Each network against an independent route to the same numbers."""

import csv
import os
import pickle
from pathlib import Path

import numpy as np
import pytest
import timm
import torch
from safetensors.torch import load_file, save_file
from torch.nn import functional
from transformers import AutoTokenizer, VideoMAEImageProcessor, XCLIPModel

from actrec.core.errors import ActrecError
from actrec.features.deep.image import TimmModel
from actrec.features.deep.inference import for_inference
from actrec.features.deep.kinetics import MODELS, KineticsModel, pytorchvideo
from actrec.features.deep.resnext import ResNeXt3D, pytorchvideo_name
from actrec.features.deep.siglip import SigLIP
from actrec.features.deep.stresnet import STResNet
from actrec.features.deep.vjepa import VJEPA2
from actrec.features.deep.weights import read_weights
from actrec.features.deep.xclip import XCLIP
from actrec.video.reader import VideoReader
from tests import stand_ins
from tests.videos import moving_patch, shifted, texture

MEAN, STD = torch.tensor([0.485, 0.456, 0.406]), torch.tensor([0.229, 0.224, 0.225])


@pytest.fixture(autouse=True)
def _no_gradients():
    with torch.no_grad():
        yield


def noise(n_frames, size):
    return np.random.default_rng(0).integers(0, 256, (n_frames, size, size, 3), np.uint8)


def standard(frames):
    return ((torch.tensor(np.array(frames)) / 255 - MEAN) / STD).permute(0, 3, 1, 2)


def first_descriptor(backbone, frames):
    return torch.tensor(next(backbone.describe(None, frames)).values[0])


def assert_same_direction(found, expected, atol=2e-5):
    torch.testing.assert_close(found, functional.normalize(expected.flatten(), dim=0), atol=atol, rtol=0)


def weights_of(backbones, kind):
    return backbones[kind][1].partition("=")[2]


def normed(state, name, x):
    return functional.batch_norm(
        x, *(state[f"{name}.{key}"] for key in ("running_mean", "running_var", "weight", "bias"))
    )


def hara_forward(state, x):
    """The paper's network, written out: only the grouped convolution and the shortcut have a stride."""

    def conv(name, x, stride=1, groups=1):
        weight = state[f"{name}.weight"]
        return functional.conv3d(x, weight, None, stride, weight.shape[-1] // 2, groups=groups)

    x = functional.max_pool3d(normed(state, "bn1", conv("conv1", x, (1, 2, 2))).relu(), 3, 2, 1)
    for stage, depth in enumerate((3, 4, 23, 3), 1):
        for block in range(depth):
            at, stride = f"layer{stage}.{block}", 2 if stage > 1 and not block else 1
            y = normed(state, f"{at}.bn1", conv(f"{at}.conv1", x)).relu()
            y = normed(state, f"{at}.bn2", conv(f"{at}.conv2", y, stride, 32)).relu()
            if not block:
                x = normed(state, f"{at}.downsample.1", conv(f"{at}.downsample.0", x, stride))
            x = (x + normed(state, f"{at}.bn3", conv(f"{at}.conv3", y))).relu()
    return x


def test_resnext_101_from_the_published_format_computes_the_papers_network(tmp_path):
    state, frames = stand_ins.write_hara(path := tmp_path / "resnext-101-64f-kinetics.pth"), noise(64, 112)
    assert sum(x.numel() for name, x in state.items() if "running" not in name) == 48_340_816
    clip = (torch.tensor(frames) - torch.tensor([114.7748, 107.7354, 99.4750])).permute(3, 0, 1, 2)[None]
    expected, backbone = hara_forward(state, clip), ResNeXt3D(weights=str(path), dtype="float32")
    assert expected.shape == (1, 2048, 4, 4, 4)
    torch.testing.assert_close(backbone.network.blocks(clip), expected, atol=1e-3, rtol=1e-3)
    assert_same_direction(first_descriptor(backbone, frames), expected.mean((2, 3, 4)))


def test_the_stand_in_has_the_real_checkpoints_names_and_shapes(real_data):
    with (real_data / "resnext101_keys.tsv").open() as table:
        rows = [
            (key.removeprefix("module."), shape, ours)
            for key, shape, ours in list(csv.reader(table, delimiter="\t"))[1:]
        ]
    assert {key: tuple(map(int, shape.split("x"))) for key, shape, _ in rows} == stand_ins.hara_shapes((3, 4, 23, 3))
    assert all(pytorchvideo_name(key) == ours for key, _, ours in rows if not key.startswith("fc."))


def test_a_still_clip_through_inflated_resnext_50_gives_the_images_features(hub):
    name, frame = hub("timm/resnext50_32x4d.a1h_in1k"), noise(1, 112)
    backbone = ResNeXt3D(weights=name, depth=50, pretraining="imagenet", dtype="float32")
    (image_model := timm.create_model(name.removeprefix("timm/")).eval()).load_state_dict(read_weights(name))
    image_model.reset_classifier(0)
    assert_same_direction(first_descriptor(backbone, frame), image_model(standard(frame)))


class Runs:
    def __reduce__(self):
        return os.mkdir, ("ran",)


def test_wrong_weights_are_refused_and_code_in_them_never_runs(backbones, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    small = weights_of(backbones, "resnext101")
    torch.save({"state_dict": {}, "optimizer": Runs()}, "code.pth")
    Path("pickle.pth").write_bytes(pickle.dumps(Runs(), 2))
    Path("cut.pth").write_bytes(Path(small).read_bytes()[:100_000])
    Path("page.pth").write_text("<html>Quota exceeded</html>")
    Path("empty.pth").touch()
    for name in ("code.pth", "pickle.pth", "cut.pth", "page.pth", "empty.pth"):
        with pytest.raises(ActrecError, match=f"{name} is not a whole file of weights"):
            ResNeXt3D(weights=name).loaded()
    assert not Path("ran").exists()
    with pytest.raises(ActrecError, match=r"hara\.pth are not those of this network:\n.*is missing"):
        ResNeXt3D(weights=small).loaded()
    for backbone in (STResNet(weights=small), TimmModel(weights=small), KineticsModel(weights=small)):
        with pytest.raises(ActrecError, match=r"hara\.pth are not those"):
            backbone.loaded()
    partial = load_file(weights_of(backbones, "timm"))
    save_file({name: x for name, x in partial.items() if "blocks.1.mlp" not in name}, "partial.safetensors")
    with pytest.raises(ActrecError, match="are not those"):
        TimmModel(name="test_vit", weights="partial.safetensors").loaded()


def st_resnet_forward(state, colour, flow):
    """Step by step on lists, from the 2D network's `state`."""

    def conv(name, steps, stride=1, temporal=False):
        weight = state[f"{name}.weight"]
        if steps.shape[1] == 20:
            weight = torch.stack([weight.mean(1)] * 20, dim=1)
        out = functional.conv2d(steps, weight, None, stride, weight.shape[-1] // 2)
        return torch.stack([out[max(t - 1, 0) : t + 2].sum(0) / 3 for t in range(5)]) if temporal else out

    def block(at, x, extra=0):
        stride, temporal = 2 if at.endswith(".0") and at != "layer1.0" else 1, at.endswith(".1")
        y = normed(state, f"{at}.bn1", conv(f"{at}.conv1", x + extra, temporal=temporal)).relu()
        y = normed(state, f"{at}.bn2", conv(f"{at}.conv2", y, stride)).relu()
        if at.endswith(".0"):
            x = normed(state, f"{at}.downsample.1", conv(f"{at}.downsample.0", x, stride))
        return (x + normed(state, f"{at}.bn3", conv(f"{at}.conv3", y, temporal=temporal))).relu()

    seen, moved = (
        functional.max_pool2d(normed(state, "bn1", conv("conv1", x, 2)).relu(), 3, 2, 1) for x in (colour, flow)
    )
    for stage, depth in enumerate((3, 4, 6, 3), 1):
        for index in range(depth):
            at = f"layer{stage}.{index}"
            seen, moved = block(at, seen, moved if index == 1 else 0), block(at, moved)
    return torch.cat([stream.amax(0).mean((1, 2)) for stream in (seen, moved)])


def test_st_resnet_links_its_streams_and_filters_in_time(backbones):
    path = weights_of(backbones, "st_resnet")
    clips = torch.randn(2, 5, 50, 40, 48, generator=torch.Generator().manual_seed(0))
    for clip, found in zip(clips, STResNet(weights=path).network(clips), strict=True):
        colour = torch.stack([clip[:3, start + 5] for start in range(0, 50, 10)])
        flow = torch.stack([torch.cat([clip[3:, start + t] for t in range(10)]) for start in range(0, 50, 10)])
        expected = st_resnet_forward(load_file(path), colour, flow)
        torch.testing.assert_close(found, expected, atol=1e-4 * float(expected.max()), rtol=0)


def test_st_resnet_reads_flow_in_pixels_at_side_256_and_a_flip_negates_u():
    scene = texture(np.random.default_rng(0), 128, 160)
    frames = [np.dstack([shifted(scene, 1.5 * t, -0.5 * t)] * 3) for t in range(3)]
    [window] = STResNet().windows(frames)
    assert window.pixels.shape == (50, 224, 224, 5)
    assert (np.median(window.pixels[..., 3:], (0, 1, 2)) - 128) * 20 / 127 == pytest.approx([3, -1], abs=0.2)
    drawn = [STResNet().training_window(frames, 3, np.random.default_rng(seed), flips=True) for seed in range(6)]
    assert {(np.sign(np.median(w[..., 3]) - 128), np.sign(np.median(w[..., 4]) - 128)) for w in drawn} == {
        (1, -1),
        (-1, -1),
    }


def video_features(model, pixels):
    return model.get_video_features(pixel_values=pixels).pooler_output


def test_xclip_is_the_librarys_video_embedding(tmp_path):
    model, frames = stand_ins.write_xclip(tmp_path), noise(64, 64)
    found = first_descriptor(XCLIP(weights=str(tmp_path), dtype="float32"), frames)
    assert_same_direction(found, video_features(model, standard(frames[::16])[None]))


def test_real_xclip_on_a_real_video_agrees_with_its_published_preprocessing(hub, real_data):
    name = hub("microsoft/xclip-base-patch32")
    frames = list(VideoReader().frames(min((real_data / "ucf101_mini").rglob("*.avi"))))[:64]
    pixels = VideoMAEImageProcessor.from_pretrained(name)(frames[::8], return_tensors="pt").pixel_values
    expected = video_features(XCLIPModel.from_pretrained(name, use_kernels=False), pixels)[0]
    assert functional.cosine_similarity(first_descriptor(XCLIP(), frames), expected, dim=0) > 0.99


def test_siglip_is_the_mean_and_change_of_the_librarys_image_embeddings(tmp_path):
    model, frames = stand_ins.write_siglip(tmp_path), noise(33, 32)
    pixels = torch.tensor(frames[::16]).permute(0, 3, 1, 2) / 127.5 - 1
    first, middle, last = functional.normalize(model.get_image_features(pixel_values=pixels).pooler_output)
    expected = torch.cat([(first + middle + last) / 3, 1.4 * (last - first)])
    assert_same_direction(first_descriptor(SigLIP(weights=str(tmp_path), dtype="float32"), frames), expected)


def test_vjepa_gives_what_its_classifier_reads(tmp_path):
    model, frames, read = stand_ins.write_vjepa(tmp_path), noise(61, 32), []
    model.classifier.register_forward_pre_hook(lambda _, inputs: read.append(inputs[0]))
    model(standard(frames[::4])[None])
    assert_same_direction(first_descriptor(VJEPA2(weights=str(tmp_path), size=32, dtype="float32"), frames), read[0])


@pytest.mark.parametrize(("kind", "write"), [(XCLIP, stand_ins.write_xclip), (SigLIP, stand_ins.write_siglip)])
def test_text_gives_the_librarys_embedding_whatever_its_company_or_length(tmp_path, kind, write):
    model, backbone = write(tmp_path), kind(weights=str(tmp_path), dtype="float32")
    found = backbone.text_vectors(["A person moving LEFT", "down", "left " * 99])
    for vector, tokens in zip(found, ([2, 3, 7, 4, 8], [6, 8], [4] * 11 + [8]), strict=True):
        padded = torch.tensor([tokens + [0] * (12 - len(tokens)) * (kind is SigLIP)])
        assert not vector[32:].any()
        assert_same_direction(vector[:32], model.get_text_features(input_ids=padded).pooler_output)


def test_real_xclip_reads_text_as_its_published_tokenizer_does(hub):
    name, texts = hub("microsoft/xclip-base-patch32"), ["Climbing stairs", "a man's café, 2 cups!"]
    tokens = AutoTokenizer.from_pretrained(name)(texts, padding=True, return_tensors="pt")
    expected = XCLIPModel.from_pretrained(name, use_kernels=False).get_text_features(**tokens).pooler_output
    torch.testing.assert_close(XCLIP(dtype="float32").text_vectors(texts), functional.normalize(expected))


@pytest.mark.parametrize("name", ["test_vit", "test_convnext", "test_efficientnet"])
def test_a_timm_model_gives_its_pooled_features(tmp_path, name):
    model = stand_ins.write_timm(path := tmp_path / "w.safetensors", name)
    published, backbone = model.pretrained_cfg, TimmModel(name=name, weights=str(path), dtype="float32")
    size = published["input_size"][-1]
    margin = round(size / published["crop_pct"]) - size
    frame = noise(1, size + margin)
    centre = torch.tensor(frame[:, margin // 2 :, margin // 2 :][:, :size, :size]) / 255
    pixels = ((centre - torch.tensor(published["mean"])) / torch.tensor(published["std"])).permute(0, 3, 1, 2)
    expected = model.forward_head(model.forward_features(pixels), pre_logits=True)
    assert_same_direction(first_descriptor(backbone, frame), expected)


def test_a_kinetics_model_gives_what_its_classifier_reads(tmp_path):
    model, frames, read = stand_ins.write_kinetics(path := tmp_path / "w.pyth", "x3d_xs"), noise(40, 182), []
    model.blocks[-1].proj.register_forward_pre_hook(lambda _, inputs: read.append(inputs[0].mean((1, 2, 3))))
    model(((torch.tensor(frames[::12]) / 255 - 0.45) / 0.225).permute(3, 0, 1, 2)[None])
    backbone = KineticsModel(name="x3d_xs", weights=str(path), dtype="float32")
    assert_same_direction(first_descriptor(backbone, frames), read[0])


@pytest.mark.parametrize("name", MODELS)
def test_each_kinetics_model_takes_its_recipes_window(name):
    backbone, recipe = KineticsModel(name=name), KineticsModel(name=name).recipe
    network = backbone.build(getattr(pytorchvideo("models.hub"), name)().state_dict()).eval().to("meta")
    clips = torch.empty(2, 3, recipe.steps, recipe.size, recipe.size, device="meta")
    assert network(clips).shape == (2, backbone.channels[0].size)


def test_bfloat16_stays_close_to_float32(hub):
    frames = moving_patch((2, 0), n_frames=1, shape=(240, 320))
    name = hub("timm/resnet50.a1_in1k")
    rough, exact = (first_descriptor(TimmModel(name=name, dtype=dtype), frames) for dtype in ("bfloat16", "float32"))
    assert 0.995 < rough @ exact < 1 - 1e-6


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
def test_cuda_gives_the_cpus_descriptors(backbones):
    backbone, frames = STResNet(weights=weights_of(backbones, "st_resnet")), moving_patch((2, 0))
    assert first_descriptor(backbone.loaded(device="cuda"), frames) @ first_descriptor(backbone, frames) > 1.99


@pytest.mark.parametrize("shortcut", [0, 1])
def test_batch_norm_is_folded_only_where_that_changes_nothing(shortcut):
    class Block(torch.nn.Sequential):
        def forward(self, x):
            return self[1](x := self[0](x)) + shortcut * x

    torch.manual_seed(0)
    network, x = Block(torch.nn.Conv2d(3, 4, 3), torch.nn.BatchNorm2d(4)), torch.rand(2, 3, 8, 8)
    network(5 * x)
    ready = for_inference(network.eval(), lambda each: each(x), precise_width=8)
    torch.testing.assert_close(ready(1 - x), network(1 - x))
    assert isinstance(ready[1], torch.nn.BatchNorm2d) == bool(shortcut)
