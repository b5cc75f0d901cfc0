"""Which floating-point type a model computes in."""

from typing import Any

import torch

from groundmill.settings.training import Precision


def compute_dtype(device: str, precision: Precision | None = None) -> torch.dtype:
    """Unless it is given, bf16 on a GPU that has it."""
    is_bf16 = precision == "bf16" if precision else device == "cuda" and has_bf16(device)
    return torch.bfloat16 if is_bf16 else torch.float32


def annotating_precision(device: str, precision: Precision | None) -> Precision:
    """Unless it is given, bf16 on a CPU that has it too, where it is over twice as fast."""
    return precision or ("bf16" if has_bf16(device) else "fp32")


def has_bf16(device: str) -> bool:
    """In hardware. Emulated, it is slower than fp32."""
    if device == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return device == "cpu" and torch.cpu._is_avx512_bf16_supported()


def autocast(device: Any, precision: Precision | None) -> torch.autocast:
    """For an annotator whose weights stay in fp32."""
    return torch.autocast(device.type, torch.bfloat16, enabled=annotating_precision(device.type, precision) == "bf16")
