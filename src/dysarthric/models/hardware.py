"""Choosing a device, and the number format that is fastest on it."""

import ctypes
import platform
from typing import Literal, TypeAlias

import torch

from dysarthric.errors import DysarthricError
from dysarthric.models.cpu import onednn

Precision: TypeAlias = Literal["float32", "float16", "int8"]


def choose_device(name: str | None = None) -> torch.device:
    """The named device (``cpu``, ``cuda`` or ``cuda:N``), or else CUDA if there is one."""
    count = torch.cuda.device_count() if name != "cpu" and torch.cuda.is_available() else 0
    present = ["cpu", *(["cuda"] if count else []), *(f"cuda:{index}" for index in range(count))]
    if name is not None and str(name) not in present:
        raise DysarthricError(f"no device {name!r} on this machine; it has {', '.join(present)}")
    return torch.device(name or ("cuda" if count else "cpu"))


def fastest_precision(device: torch.device) -> Precision:
    """float16 on a GPU, int8 on an x86 processor with AVX2 or better, and otherwise float32.

    float16 is as fast as bfloat16 on a GPU and rounds eight times more finely. int8 also needs a
    PyTorch whose oneDNN operators pass ``onednn.probe_weight_range``.
    """
    if device.type == "cuda":
        return "float16"
    is_modern_x86 = torch.backends.cpu.get_cpu_capability() in ("AVX2", "AVX512")
    return "int8" if is_modern_x86 and onednn.probe_weight_range() else "float32"


def cpu_has_bfloat16() -> bool:
    """Whether the processor multiplies bfloat16 itself. Emulation is slower than float32."""
    # ATEN_CPU_CAPABILITY lowers the first of these, but not the second.
    if torch.backends.cpu.get_cpu_capability() != "AVX512":
        return False
    has_api = hasattr(torch.cpu, "get_capabilities")
    return has_api and bool(torch.cpu.get_capabilities().get("avx512_bf16"))


def gpu_has_flash_attention(device: torch.device) -> bool:
    """Whether the GPU is an Ampere or later, with the kernel built in."""
    is_built = torch.backends.cuda.is_flash_attention_available()
    return device.type == "cuda" and is_built and torch.cuda.get_device_capability(device)[0] >= 8


def release_freed_memory() -> None:
    """For a process that runs all day. glibc keeps the holes that clips of many lengths leave."""
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)
