"""Running rows through the network, on its device and in its precision."""

import io
import itertools
from collections.abc import Sequence
from typing import Any

import torch
from PIL import Image

from groundmill.models.vlm.features import VisionFeatures
from groundmill.training.data.packing import Row, answer_logits, has_recurrent_layers, pack, pack_sharing, pad
from groundmill.training.data.samples import Sample
from groundmill.training.data.tokenise import ConversationEncoder
from groundmill.training.kernels import missing_kernels

FILLER = Sample("filler", (), (("a", "a"),))  # for a rank with nothing to do in a pass; its loss counts for nothing
# As shares of the logits' size. A leak is looked for between rows of one shape, which round alike even in bf16.
MAX_LEAK = 1e-4
MAX_DIFFERENCE_FROM_ALONE = 0.05


class Forward:
    def __init__(self, network: Any, processor: Any, device: torch.device, dtype: torch.dtype = torch.float32) -> None:
        self._dtype, self.processor = dtype, processor
        self.network, self.device, self.encoder = network, device, ConversationEncoder(processor)
        self._features = VisionFeatures(network, on_disk=True)

    def row_of(self, samples: Sequence[Sample], *, packed: bool = True, share_images: bool = False) -> Row:
        """All the work that the device is not needed for."""
        if packed and share_images:
            groups = itertools.groupby(samples, key=lambda sample: sample.images)
            return pack_sharing(self.network, [self.encoder.encode_together(list(group)) for _, group in groups])
        return (pack if packed else pad)(self.network, [self.encoder.encode(sample) for sample in samples])

    def answer_logits(self, row: Row) -> tuple[torch.Tensor, torch.Tensor]:
        row = self.on_device(row)
        with self.precision():
            return answer_logits(self.network, row)

    def on_device(self, row: Row) -> Row:
        row = {name: value.to(self.device) if torch.is_tensor(value) else value for name, value in row.items()}
        self._features.replace_pixels(row)  # outside autocast, so that the features are those of an evaluation
        return row

    def precision(self) -> torch.autocast:
        return torch.autocast(self.device.type, self._dtype, enabled=self._dtype != torch.float32)


def why_not_to_pack(forward: Forward) -> str | None:
    """A check at start-up that packed samples cannot see each other. When they can, nothing else says so."""
    if has_recurrent_layers(forward.network):
        if forward.device.type != "cuda":
            return "its linear-attention layers keep packed samples apart only on a CUDA GPU"
        if missing := missing_kernels():
            return f"its linear-attention layers need kernels to keep packed samples apart, and {missing}"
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
