"""Runs `groundingdino-py` in that package's own environment, where groundmill cannot be imported.

Arguments: a checkpoint and a device. Every message is one line of JSON. The first reply is `{}`, once the model is
loaded. Then each request `{"size", "rgb_base64", "token_ids"}` gets `{"token_logits", "unit_cxcywh"}`, with a row for
each box. Any reply may be `{"error"}` instead. The process ends with its standard input, and so with its parent.
"""

from __future__ import annotations

import argparse
import base64
import importlib
import importlib.metadata
import json
import os
import sys
from collections.abc import Callable
from typing import Any

# The package's configurations, by the width of the backbone's first layer.
CONFIGS = {96: "GroundingDINO_SwinT_OGC", 128: "GroundingDINO_SwinB_cfg"}
DELIMITER_IDS = {"[CLS]": 101, "[SEP]": 102, ".": 1012, "?": 1029}


class Refused(Exception):
    """Its text is the whole message for the user."""


def check_environment() -> None:
    try:
        importlib.metadata.version("groundingdino-py")
        is_fit = importlib.metadata.version("transformers").startswith("4.")
    except importlib.metadata.PackageNotFoundError:
        is_fit = False
    if not is_fit:
        raise Refused(
            f"{sys.executable} lacks groundingdino-py or transformers 4. In an environment other than groundmill's, "
            "run: pip install groundingdino-py==0.4.0 'transformers<5' 'torch>=2.6'"
        )


def read_checkpoint(path: str) -> tuple[str, dict[str, Any]]:
    """The name of the checkpoint's configuration, and its weights."""
    import torch

    try:
        with torch.serialization.safe_globals([argparse.Namespace]):  # training scripts save their arguments too
            checkpoint = torch.load(path, map_location="cpu", weights_only=True)
    except Exception as error:  # a damaged file raises almost anything, and torch's text advises loading it unsafely
        raise Refused(f"{path} cannot be read as a checkpoint of plain tensors ({type(error).__name__}).") from error
    try:
        weights = {name.removeprefix("module."): value for name, value in checkpoint.get("model", checkpoint).items()}
        return CONFIGS[len(weights["backbone.0.patch_embed.proj.weight"])], weights
    except (AttributeError, KeyError) as error:
        raise Refused(f"{path} is not an original Grounding DINO checkpoint (Swin-T or Swin-B).") from error


def check_weights(path: str, weights: dict[str, Any], wanted: dict[str, Any]) -> None:
    """The package's own loader leaves missing weights random, without a word. Spare ones, from training, do no harm."""
    unfit = [name for name, tensor in wanted.items() if name not in weights or weights[name].shape != tensor.shape]
    if unfit:
        raise Refused(f"{path} does not fit Grounding DINO: {unfit[0]} is missing or has another shape.")


class GivenTokens:
    """Takes the place of the network's tokenizer, so that it reads the very tokens whose spans the parent scores."""

    def convert_tokens_to_ids(self, tokens: list[str]) -> list[int]:
        return [DELIMITER_IDS[token] for token in tokens]

    def __call__(self, captions: list[list[int]], **options: object) -> Any:
        import torch
        from transformers import BatchEncoding

        ids = torch.tensor(captions)
        return BatchEncoding(
            {"input_ids": ids, "token_type_ids": torch.zeros_like(ids), "attention_mask": torch.ones_like(ids)}
        )


def empty_network(config_name: str) -> Any:
    from groundingdino.models import build_model
    from groundingdino.util import get_tokenlizer
    from transformers import BertConfig, BertModel

    # The package would download BERT, only for the checkpoint to replace every weight of it.
    get_tokenlizer.get_pretrained_language_model = lambda name: BertModel(BertConfig())
    get_tokenlizer.get_tokenlizer = lambda name: GivenTokens()
    config = argparse.Namespace(**vars(importlib.import_module(f"groundingdino.config.{config_name}")))
    config.use_checkpoint = config.use_transformer_ckpt = False  # these save memory only in training
    return build_model(config)


class Model:
    def __init__(self, path: str, device: str) -> None:
        check_environment()
        config_name, weights = read_checkpoint(path)
        network = empty_network(config_name)
        check_weights(path, weights, network.state_dict())
        network.load_state_dict(weights, strict=False)
        self._network = network.to(device).eval()
        self._device = device

    def __call__(self, size: tuple[int, int], rgb: bytes, token_ids: list[int]) -> dict[str, Any]:
        import torch
        from groundingdino.datasets.transforms import resize
        from PIL import Image
        from torchvision.transforms.functional import normalize, to_tensor

        image, _ = resize(Image.frombytes("RGB", size, rgb), None, 800, max_size=1333)
        pixels = normalize(to_tensor(image), [0.485, 0.456, 0.406], [0.229, 0.224, 0.225])
        with torch.no_grad():
            output = self._network(pixels[None].to(self._device), captions=[token_ids])
        return {
            "token_logits": output["pred_logits"][0, :, : len(token_ids)].tolist(),
            "unit_cxcywh": output["pred_boxes"][0].tolist(),
        }


def serve(load: Callable[..., Callable[..., dict[str, Any]]]) -> None:
    # Libraries print, from C as well, so the replies get a descriptor of their own.
    replies = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)

    def reply(message: dict[str, Any]) -> None:
        print(json.dumps(message), file=replies, flush=True)

    try:
        model = load(*sys.argv[1:])
    except Exception as error:
        reply(_failure(error))
        return
    reply({})
    for line in sys.stdin.buffer:
        request = json.loads(line)
        try:
            answer = model(tuple(request["size"]), base64.b64decode(request["rgb_base64"]), request["token_ids"])
        except Exception as error:  # one odd image must not cost a reload
            answer = _failure(error)
        reply(answer)


def _failure(error: Exception) -> dict[str, str]:
    return {"error": str(error) if isinstance(error, Refused) else f"groundingdino-py: {type(error).__name__}: {error}"}


if __name__ == "__main__":
    serve(Model)
