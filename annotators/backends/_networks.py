"""Loading and running the transformers networks of backends."""

import functools
from collections import OrderedDict
from collections.abc import Callable, Collection
from typing import Any, ParamSpec, TypeVar

from PIL import Image

from groundmill.errors import BadInput
from groundmill.models.refs import ModelRef, best_device
from groundmill.util.hashing import sha256_bytes

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")


def check_type(model: ModelRef, model_types: Collection[str], what: str) -> None:
    from transformers import PreTrainedConfig

    if (found := PreTrainedConfig.get_config_dict(model.folder())[0].get("model_type")) not in model_types:
        raise BadInput(f"{model.name} is not {what}: its model_type is {found!r}. Set the `backend` that loads it.")


def load_network(network_class: Any, model: ModelRef, **options: Any) -> Any:
    """In fp32, on the best device. transformers would fill a checkpoint's gaps with random weights, and only warn."""
    import torch

    network, loading = network_class.from_pretrained(
        model.folder(), dtype=torch.float32, output_loading_info=True, **options
    )
    if missing := sorted(loading["missing_keys"]):
        raise BadInput(
            f"{model.name} lacks {len(missing):,} weights of {network_class.__name__}, such as {missing[0]}."
        )
    return network.to(best_device()).eval()


def encoded_once(
    image: Image.Image, encode: Callable[[Image.Image], Result], recent: OrderedDict[str, Result], max_images: int
) -> Result:
    """By its pixels, since each stage decodes a frame for itself. The oldest in `recent` makes room."""
    key = f"{image.size}{sha256_bytes(image.tobytes())}"
    if key not in recent:
        recent[key] = encode(image)
        if len(recent) > max_images:
            recent.popitem(last=False)
    return recent[key]


def inference(function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """`torch.inference_mode()`, for a file that must not import torch until it runs."""

    @functools.wraps(function)
    def without_gradients(*arguments: Arguments.args, **options: Arguments.kwargs) -> Result:
        import torch

        with torch.inference_mode():
            return function(*arguments, **options)

    return without_gradients
