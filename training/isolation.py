"""The start-up check that packed samples cannot see each other. When they can, nothing else says so."""

import io

import torch
from PIL import Image

from groundmill.training.data.packing import has_recurrent_layers
from groundmill.training.data.samples import Sample
from groundmill.training.forward import Forward
from groundmill.training.model import imports

# As shares of the logits' size. A leak is looked for between rows of one shape, which round alike even in bf16.
MAX_LEAK = 1e-4
MAX_DIFFERENCE_FROM_ALONE = 0.05


def why_not_to_pack(forward: Forward) -> str | None:
    if has_recurrent_layers(forward.network) and not (
        forward.device.type == "cuda" and imports("causal_conv1d", "fla.ops.gated_delta_rule")
    ):
        return (
            "its linear-attention layers keep samples apart only on a GPU on which causal-conv1d and "
            "flash-linear-attention import. On several GPUs, that is many times slower"
        )
    image = io.BytesIO()
    Image.radial_gradient("L").save(image, "PNG")
    first = Sample("first", (), (("Count to nine.", "1 2 3 4 5 6 7 8 9"),))
    second = Sample("second", (image.getvalue(),), (("Point to the middle.", "[[500, 500]]"),))
    packed = forward.row_of([first, second])
    altered, length = packed["input_ids"].clone(), forward.encoder.measure(first).tokens
    altered[0, :length] = altered[0, :length].flip(0)
    with torch.no_grad():
        alone, after_first, after_other = (
            forward.answer_logits(row)[0] for row in (forward.row_of([second]), packed, packed | {"input_ids": altered})
        )
    after_first, after_other = after_first[-len(alone) :], after_other[-len(alone) :]
    if not (after_first - after_other).norm() <= MAX_LEAK * alone.norm():
        return "a packed sample's logits changed with the sample before it"
    if not (after_first - alone).norm() <= MAX_DIFFERENCE_FROM_ALONE * alone.norm():
        return "a packed sample's logits differ from its own alone"
    return None
