"""Which floating-point type a model computes in."""

from typing import Any

import torch

from groundmill.settings.training import Precision


def precision_on(device: str, precision: Precision | None = None) -> Precision:
    """Unless it is given, bf16 on a GPU that has it in hardware.

    A CPU keeps fp32 even where bf16 is faster, so that labels do not depend on which machine made them.
    """
    has_bf16 = device == "cuda" and torch.cuda.is_bf16_supported(including_emulation=False)
    return precision or ("bf16" if has_bf16 else "fp32")


def compute_dtype(device: str, precision: Precision | None = None) -> torch.dtype:
    return torch.bfloat16 if precision_on(device, precision) == "bf16" else torch.float32


def autocast(device: Any, precision: Precision | None) -> torch.autocast:
    """For an annotator whose weights stay in fp32."""
    return torch.autocast(device.type, torch.bfloat16, enabled=compute_dtype(device.type, precision) == torch.bfloat16)
