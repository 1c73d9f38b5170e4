"""Files of random weights in the published formats, and a backbone small enough to tune in a moment."""

from collections import defaultdict

import timm
import torch
from pydantic.dataclasses import dataclass
from safetensors.torch import save_file
from tokenizers import Tokenizer, models, pre_tokenizers, processors
from torch import nn
from transformers import SiglipConfig, SiglipModel, VJEPA2Config, VJEPA2ForVideoClassification, XCLIPConfig, XCLIPModel

from actrec.core.settings import STRICT
from actrec.features.deep.backbone import unit_channel
from actrec.features.deep.kinetics import pytorchvideo
from actrec.features.deep.tunable import Tunable
from actrec.features.deep.windows import Recipe

TOY = ["features=st_resnet", "features._target_=tests.stand_ins.Toy", "features.tuning.max_epochs=4"]


@dataclass(frozen=True, kw_only=True, eq=False, config=STRICT)
class Toy(Tunable):
    weights: str = ""

    channels = (unit_channel("a", 6), unit_channel("b", 10))
    recipe = Recipe(size=24, steps=4, stride=2)

    def _new(self):
        layers = nn.Conv3d(3, 8, 3), nn.BatchNorm3d(8), nn.ReLU(), nn.Conv3d(8, 16, 2), nn.BatchNorm3d(16)
        return nn.Sequential(*layers, nn.AdaptiveMaxPool3d(1), nn.Flatten())

    def pretrained(self):
        torch.manual_seed(0)
        return self._new().state_dict()

    def build(self, state):
        (network := self._new()).load_state_dict(state)
        return network

    def tuned_part(self, network):
        return network[3:]


def hara_shapes(depths):
    """The tensors of Hara's network, from the table in the paper."""
    convs, n_inputs = {("conv1", "bn1"): (64, 3, 7, 7, 7)}, 64
    for stage, depth in enumerate(depths):
        for block in range(depth):
            at, inner = f"layer{stage + 1}.{block}", 128 * 2**stage
            convs[f"{at}.conv1", f"{at}.bn1"] = (inner, n_inputs, 1, 1, 1)
            convs[f"{at}.conv2", f"{at}.bn2"] = (inner, inner // 32, 3, 3, 3)
            convs[f"{at}.conv3", f"{at}.bn3"] = (2 * inner, inner, 1, 1, 1)
            if not block:
                convs[f"{at}.downsample.0", f"{at}.downsample.1"] = (2 * inner, n_inputs, 1, 1, 1)
            n_inputs = 2 * inner
    shapes = {"fc.weight": (400, 2048), "fc.bias": (400,)}
    for (conv, norm), shape in convs.items():
        shapes[f"{conv}.weight"] = shape
        shapes |= {f"{norm}.{name}": shape[:1] for name in ("weight", "bias", "running_mean", "running_var")}
    return shapes


def write_hara(path, depths=(3, 4, 23, 3)):
    """As torch 0.3 wrote it: no zip, `module.` before each name, and the optimiser's state in a defaultdict."""
    torch.manual_seed(0)
    state = {}
    for name, shape in hara_shapes(depths).items():
        if len(shape) > 1:
            state[name] = nn.init.kaiming_normal_(torch.empty(shape)) / (60 if name == "conv1.weight" else 1)
        elif name.endswith(("bias", "mean")):
            state[name] = 0.02 * torch.randn(shape)
        else:
            state[name] = (0.75 + torch.rand(shape) / 2) * (0.2 if name.endswith("bn3.weight") else 1)
    optimizer = {"state": defaultdict(dict, {1: {"momentum_buffer": torch.ones(2)}}), "param_groups": [{"lr": 0.1}]}
    wrapped = {f"module.{name}": tensor for name, tensor in state.items()}
    checkpoint = {"epoch": 200, "arch": "resnext-101", "state_dict": wrapped, "optimizer": optimizer}
    torch.save(checkpoint, path, _use_new_zipfile_serialization=False)
    return state


SMALL = {"hidden_size": 32, "intermediate_size": 48, "num_hidden_layers": 2, "num_attention_heads": 4}
WORDS = ["<pad>", "<unknown>", "a", "person", "left", "right", "down", "moving", "<end>"]
TEXT = {**SMALL, "vocab_size": len(WORDS), "max_position_embeddings": 12, "bos_token_id": 0, "pad_token_id": 0}


def write_tokenizer(folder, padded_length=None):
    tokenizer = Tokenizer(models.WordLevel({word: index for index, word in enumerate(WORDS)}, "<unknown>"))
    tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
    tokenizer.post_processor = processors.TemplateProcessing("$A <end>", special_tokens=[("<end>", len(WORDS) - 1)])
    if padded_length:
        tokenizer.enable_padding(length=padded_length)
    tokenizer.save(str(folder / "tokenizer.json"))


def write_siglip(folder):
    torch.manual_seed(0)
    vision, text = {**SMALL, "image_size": 32}, {**TEXT, "eos_token_id": len(WORDS) - 1}
    (model := SiglipModel(SiglipConfig(text_config=text, vision_config=vision))).save_pretrained(folder)
    write_tokenizer(folder, TEXT["max_position_embeddings"])
    return model.eval()


def write_vjepa(folder):
    torch.manual_seed(0)
    sizes = {"hidden_size": 48, "num_hidden_layers": 2, "num_attention_heads": 2, "num_pooler_layers": 1}
    predictor = {"pred_hidden_size": 12, "pred_num_hidden_layers": 1, "pred_num_attention_heads": 1}
    (model := VJEPA2ForVideoClassification(VJEPA2Config(**sizes, **predictor, crop_size=32))).save_pretrained(folder)
    return model.eval()


def write_xclip(folder):
    torch.manual_seed(0)
    across = {"mit_hidden_size": 16, "mit_intermediate_size": 24, "mit_num_attention_heads": 2}
    vision, text = {**SMALL, **across, "image_size": 64, "num_frames": 4}, {**TEXT, "eos_token_id": 2}
    model = XCLIPModel(XCLIPConfig(text_config=text, vision_config=vision, projection_dim=16, prompt_layers=1))
    model.save_pretrained(folder)
    write_tokenizer(folder)
    return model.eval()


def write_timm(path, name):
    torch.manual_seed(0)
    options = {"zero_init_last": False} if "resnet" in name else {}
    save_file((model := timm.create_model(name, **options)).state_dict(), path)
    return model.eval()


def write_kinetics(path, name):
    torch.manual_seed(0)
    model = getattr(pytorchvideo("models.hub"), name)()
    for layer in model.modules():
        if isinstance(layer, nn.BatchNorm3d):
            nn.init.constant_(layer.weight, 0.7)  # some start at zero, which would hide whole blocks
    torch.save({"model_state": model.state_dict()}, path)
    return model.eval()


def write_all(folder):
    write_hara(folder / "hara.pth", (3, 4, 6, 3))
    write_xclip(folder / "xclip")
    write_siglip(folder / "siglip")
    write_vjepa(folder / "vjepa")
    write_timm(folder / "resnet50.safetensors", "resnet50")
    write_timm(folder / "test_vit.safetensors", "test_vit")
    write_kinetics(folder / "x3d.pyth", "x3d_xs")
    kinds = {
        "resnext101": ["hara.pth", "features.depth=50", "features.finetune=false"],
        "st_resnet": ["resnet50.safetensors", "features.finetune=false"],
        "xclip": ["xclip"],
        "siglip2": ["siglip"],
        "vjepa2": ["vjepa", "features.size=32"],
        "timm": ["test_vit.safetensors", "features.name=test_vit"],
        "kinetics": ["x3d.pyth", "features.name=x3d_xs"],
    }
    return {
        kind: [f"features={kind}", f"features.weights={folder / name}", *rest] for kind, (name, *rest) in kinds.items()
    }
