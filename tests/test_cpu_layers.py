import os
import subprocess
import sys

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch.nn import functional

from dysarthric.models import hardware
from dysarthric.models.cpu import attention, onednn, quantization
from dysarthric.models.cpu.int8 import Int8Linear

pytestmark = pytest.mark.skipif(
    hardware.fastest_precision(torch.device("cpu")) != "int8", reason="needs an x86 with AVX2"
)


def relative_errors(result, expected):
    return (result - expected).norm(dim=-1) / expected.norm(dim=-1)


@settings(max_examples=20)
@given(st.integers(3, 70), st.integers(1, 3), st.integers(1, 2), st.integers(0, 99))
def test_convolution_is_accurate_for_quiet_frames_and_loud_channels(frames, kernel, stride, seed):
    torch.manual_seed(seed)
    inputs = torch.randn(frames, 512) * torch.logspace(-5, 2, frames)[:, None]
    inputs[:, 7] *= 20
    weight = torch.randn(96, kernel, 512)
    expected = functional.conv1d(inputs.T, weight.mT, stride=stride).T
    assert relative_errors(Int8Linear(weight, None, stride=stride)(inputs), expected).max() < 0.03


def test_a_silent_frame_gives_the_bias():
    bias = torch.randn(32)
    assert torch.equal(Int8Linear(torch.randn(32, 256), bias)(torch.zeros(1, 256))[0], bias)


def test_gelu_matches_torch():
    values = torch.cat([torch.linspace(-12, 12, 4_001), torch.tensor([-1e6, 1e6])])[None]
    expected = functional.gelu(values.double()).float()
    quantization.rescale(values.numpy(), torch.ones(1).numpy(), (values[0] * 0).numpy(), True)
    torch.testing.assert_close(values, expected, atol=3e-6, rtol=1e-6)


@settings(max_examples=20)
@given(st.integers(1, 150), st.sampled_from([0.01, 0.2, 1.0]))
def test_attention_matches_torch(frames, scale):
    torch.manual_seed(frames)
    projected = torch.randn(3, 2, 4, frames, 64)
    projected[0] *= scale
    expected = functional.scaled_dot_product_attention(*projected, scale=1.0)
    assert relative_errors(attention.attend(*projected).float(), expected).mean() < 0.03


def test_products_do_not_overflow_on_processors_without_vnni():
    script = (
        "import torch; from dysarthric.models.cpu.int8 import Int8Linear;"
        "print(Int8Linear(torch.ones(64, 512), None)(torch.ones(40, 512)).min().item())"
    )
    environment = {**os.environ, "ONEDNN_MAX_CPU_ISA": "AVX2"}
    printed = subprocess.check_output([sys.executable, "-c", script], env=environment)
    assert float(printed) == pytest.approx(512, rel=1e-3)


@pytest.mark.parametrize("row_count", [1, 3, 8, 200])
@pytest.mark.parametrize("shape", [(7, 256), (96, 1536), (768, 768)])
def test_int8_product_is_exact_for_quantized_weights_and_extreme_inputs(shape, row_count):
    generator = np.random.default_rng(row_count)
    weights = generator.normal(generator.normal(size=(shape[0], 1)), size=shape).astype(np.float32)
    integers, scales = np.empty(shape, np.uint8), np.empty(shape[0], np.float32)
    quantization.quantize(weights.ravel(), shape[1], True, integers, scales)
    signed = integers.astype(np.int64) - 128
    inputs = generator.choice([1, 255], (row_count, shape[1]))
    multiply = onednn.Int8Product(signed.astype(np.int8), np.ones_like(scales))
    expected = (inputs - 128) @ signed.T
    np.testing.assert_array_equal(multiply(inputs.astype(np.uint8)).numpy(), expected)


def test_bounding_pairs_loses_half_a_bit_of_normal_weights():
    weights = np.random.default_rng(0).normal(size=(200, 768)).astype(np.float32)
    integers, scales = np.empty(weights.shape, np.uint8), np.empty((2, 200), np.float32)
    for bound_pairs, output in zip((False, True), scales, strict=True):
        quantization.quantize(weights.ravel(), 768, bound_pairs, integers, output)
    assert 0 < np.log2(scales[1] / scales[0]).mean() < 0.5


def reject_arguments(*arguments):
    raise RuntimeError("expected at most 3 arguments")


@pytest.mark.parametrize("operator", [None, reject_arguments, lambda *_: torch.zeros(16, 64)])
def test_precision_falls_back_to_float32_without_working_int8_operators(monkeypatch, operator):
    monkeypatch.setattr(onednn, "probe_weight_range", onednn.probe_weight_range.__wrapped__)
    if operator:
        monkeypatch.setattr(torch.ops.onednn, "qlinear_pointwise", operator)
    else:
        monkeypatch.setattr(torch.ops, "onednn", object())
    assert hardware.fastest_precision(torch.device("cpu")) == "float32"


@pytest.mark.parametrize("has_api", [False, True])
def test_bfloat16_detection_tolerates_a_missing_torch_api(monkeypatch, has_api):
    monkeypatch.setattr(torch.backends.cpu, "get_cpu_capability", lambda: "AVX512")
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: {"avx512_bf16": True}, raising=False)
    if not has_api:
        monkeypatch.delattr(torch.cpu, "get_capabilities")
    assert hardware.cpu_has_bfloat16() is has_api
