"""Other ways to run the same checkpoint, each set up as its own documentation advises.

Every peer goes from files to text one clip at a time, since padding a batch changes this
model's transcripts. Converted models are kept in ``folder``. Once they are there, ONNX Runtime and
OpenVINO import neither torch nor transformers, so that they can also be timed as whole processes.
"""

import importlib
import json
import os
import sys
import threading
import warnings
from concurrent.futures import ThreadPoolExecutor
from itertools import groupby

import numpy as np
import soundfile

# Both runtimes would otherwise send usage statistics when imported.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
sys.modules["openvino_telemetry"] = None

CORES = os.cpu_count()


def _installed(name):
    try:
        return importlib.import_module(name)
    except ModuleNotFoundError:
        import pytest

        return pytest.importorskip(name)


def _files_to_text(model, folder, logits_of, workers=1):
    """The function also takes samples at 16 kHz in place of files."""
    if not (path := folder / "tokens.json").exists():
        from transformers import AutoTokenizer

        tokenizer = AutoTokenizer.from_pretrained(model)
        path.write_text(json.dumps(tokenizer.convert_ids_to_tokens(list(range(len(tokenizer))))))
    tokens = json.loads(path.read_text())

    def transcribe(clip):
        samples = clip if isinstance(clip, np.ndarray) else soundfile.read(clip, dtype="float32")[0]
        inputs = (samples - samples.mean()) / np.sqrt(samples.var() + 1e-7)
        best = logits_of(inputs[None])[0].argmax(-1).tolist()
        text = "".join(tokens[index] for index, _ in groupby(best)).replace("<pad>", "")
        return " ".join(text.lower().replace("|", " ").split())

    if workers == 1:
        return lambda clips: [transcribe(clip) for clip in clips]
    pool = ThreadPoolExecutor(workers)
    return lambda clips: list(pool.map(transcribe, clips))


def _transformers(model, folder, precision):
    import torch
    from transformers import AutoModelForCTC

    dtype = getattr(torch, precision)
    network = AutoModelForCTC.from_pretrained(model, dtype=dtype).eval()

    @torch.inference_mode()
    def logits_of(inputs):
        return network(torch.from_numpy(inputs).to(dtype)).logits

    return _files_to_text(model, folder, logits_of)


def _export(model, folder):
    path = folder / "float32.onnx"
    if not path.exists():
        import torch
        from transformers import AutoModelForCTC

        _installed("onnx")
        with warnings.catch_warnings(action="ignore"):
            torch.onnx.export(
                AutoModelForCTC.from_pretrained(model).eval(),
                (torch.zeros(1, 16_000),),
                path,
                input_names=["samples"],
                dynamic_axes={"samples": {1: "time"}},
                dynamo=False,
            )
    return path


def transformers_float32(model, folder):
    return _transformers(model, folder, "float32")


def transformers_bfloat16(model, folder):
    return _transformers(model, folder, "bfloat16")


def onnxruntime_int8(model, folder, workers=CORES):
    onnxruntime = _installed("onnxruntime")
    path = folder / "int8.onnx"
    if not path.exists():
        from onnxruntime.quantization import quantize_dynamic

        # Its integer convolutions are slower than its float ones.
        quantize_dynamic(_export(model, folder), path, op_types_to_quantize=["MatMul"])
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = CORES // workers
    session = onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])
    return _files_to_text(model, folder, lambda x: session.run(None, {"samples": x})[0], workers)


def _openvino(model, folder, name, convert):
    runtime = _installed("openvino")
    core, path = runtime.Core(), folder / f"{name}.xml"
    if not path.exists():
        network = convert(core.read_model(_export(model, folder)))
        runtime.save_model(network, path, compress_to_fp16=False)
    settings = {"NUM_STREAMS": CORES, "CACHE_DIR": str(folder / "compiled")}
    compiled = core.compile_model(path, "CPU", settings)
    own = threading.local()

    def logits_of(inputs):
        if not hasattr(own, "request"):
            own.request = compiled.create_infer_request()
        return own.request.infer(inputs)[0]

    return _files_to_text(model, folder, logits_of, CORES)


def openvino(model, folder):
    return _openvino(model, folder, "float32", lambda network: network)


def openvino_int8(model, folder):
    return _openvino(model, folder, "int8", lambda net: _installed("nncf").compress_weights(net))


PEERS = [transformers_float32, transformers_bfloat16, onnxruntime_int8, openvino, openvino_int8]
