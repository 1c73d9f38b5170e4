"""Backbones that are built from the classes of `transformers`, and those of them that also read text."""

import json
from abc import abstractmethod
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar

import torch
from pydantic.dataclasses import dataclass
from torch import Tensor, nn
lazy from tokenizers import Tokenizer

from actrec.core.errors import ActrecError
from actrec.core.settings import STRICT
from actrec.core.stage import State
from actrec.features.deep.backbone import Backbone
from actrec.features.deep.weights import load_strictly, read_weights, repository_file

WIDTHS = ("hidden_size", "intermediate_size", "num_hidden_layers", "num_attention_heads")
TEXT_SETTINGS = (*WIDTHS, "vocab_size", "max_position_embeddings", "hidden_act")
TOKENIZER_FILE = "tokenizer.json"
TEXTS_AT_ONCE = 32


def picked(settings: dict[str, Any], names: Sequence[str]) -> dict[str, Any]:
    """Only known keys of a config are passed on. Others can make transformers fetch and run code."""
    return {name: settings[name] for name in names}


def tensors_under(source: str, *prefixes: str) -> dict[str, Tensor]:
    tensors = read_weights(source).items()
    return {name: x for name, x in tensors if name.startswith(prefixes) and not name.endswith("position_ids")}


@dataclass(frozen=True, kw_only=True, eq=False, config=STRICT)
class Transformer(Backbone):
    """`weights` is a Hugging Face repository, or a folder with its files."""

    weights: str

    model_type: ClassVar[str]

    @abstractmethod
    def published(self, config: dict[str, Any]) -> tuple[dict[str, Any], State]:
        """From the whole config: the settings of the part that reads video, and its tensors."""

    @abstractmethod
    def tower(self) -> nn.Module:
        """That part, from `settings` and without weights. It has the method `last_map`."""

    def config(self) -> dict[str, Any]:
        path = repository_file(self.weights, ("config.json",))
        try:
            config = json.loads(path.read_bytes())
        except ValueError as error:
            raise ActrecError(f"{path} is not JSON. Download it again.") from error
        if not isinstance(config, dict) or config.get("model_type") != self.model_type:
            raise ActrecError(f"{path} is not the config of a model of the type {self.model_type}.")
        return config

    def pretrained(self) -> State:
        """The architecture's settings travel with its tensors, as the bytes of their JSON."""
        settings, state = self.published(self.config())
        return {"settings": torch.tensor(list(json.dumps(settings).encode()), dtype=torch.uint8), **state}

    @cached_property
    def settings(self) -> dict[str, Any]:
        return json.loads(self.state["settings"].numpy().tobytes())

    def build(self, state: State) -> nn.Module:
        network = self.tower()
        load_strictly(network, {name: x for name, x in state.items() if name != "settings"}, self.weights)
        return network

    def last_map(self, network: Any, clips: Tensor) -> Tensor:
        return network.last_map(clips)


@dataclass(frozen=True, kw_only=True, eq=False, config=STRICT)
class VideoAndText(Transformer):
    """A model that puts sentences in the space of its pooled descriptors. No saved model holds its text half."""

    @abstractmethod
    def text_tower(self, config: dict[str, Any]) -> tuple[nn.Module, State, int]:
        """A network without weights, from tokens (n, length) to vectors (n, d); its tensors; and the most tokens."""

    def text_files(self) -> tuple[Path, Path]:
        """The tokenizer's, and the weights'."""
        return repository_file(self.weights, (TOKENIZER_FILE,)), repository_file(self.weights)

    @property
    def reads_text(self) -> bool:
        """A folder of weights may have been copied without the tokenizer."""
        folder = Path(self.weights).expanduser()
        return not self.cells and (not folder.is_dir() or (folder / TOKENIZER_FILE).is_file())

    def text_vectors(self, texts: Sequence[str]) -> Tensor:
        """Unit vectors (n, d), on the CPU. A text that is too long for the model loses its end."""
        network, state, length = self.text_tower(self.config())
        load_strictly(network, state, self.weights)
        tokenizer = Tokenizer.from_file(str(self.text_files()[0]))
        tokenizer.enable_truncation(length)
        if not tokenizer.padding:
            tokenizer.enable_padding()
        tokens = torch.tensor([each.ids for each in tokenizer.encode_batch([text.lower() for text in texts])])
        network.to(self.device).eval()
        with torch.no_grad(), self.autocast():
            vectors = [network(batch.to(self.device)).float().cpu() for batch in tokens.split(TEXTS_AT_ONCE)]
        return nn.functional.normalize(torch.cat(vectors))
