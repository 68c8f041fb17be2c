"""Opening a speech encoder for one of its layers, whether or not it was trained to write."""

from dataclasses import replace
from os import PathLike

import torch

from dysarthric.emissions import Vocabulary
from dysarthric.errors import DysarthricError, FileError
from dysarthric.models.checkpoint import Checkpoint
from dysarthric.models.ctc_model import EncodingModel
from dysarthric.models.hardware import choose_device
from dysarthric.models.wav2vec2_ctc import build, input_settings
from dysarthric.models.wav2vec2_ctc.architecture import Architecture
from dysarthric.models.wav2vec2_ctc.tuned import TunedModel

_ONLY_BLANK = Vocabulary(("",), 0)


def load_layer(
    model: str | PathLike[str], layer: int | None, *, exact: bool, device: str | None
) -> tuple[EncodingModel, float]:
    """A model that writes only blanks, and the depth at which its ``encode`` gives the layer.

    Args:
        model: A hub name, a folder or a profile.
        layer: An index into transformers' ``hidden_states``; ``None`` for the middle one.
        exact: Run in float32, instead of as fast as the device can.
        device: ``cpu``, ``cuda`` or ``cuda:N``. The default is CUDA if there is one.
    """
    chosen, checkpoint = choose_device(device), Checkpoint.find(model, defer_weights=True)
    config = checkpoint.settings("config.json")
    if "conv_dim" not in config and "feature_projection_input_dim" not in config:
        raise FileError(checkpoint.name, "not an encoder such as wav2vec2, HuBERT or WavLM")
    layers = config["num_hidden_layers"]
    layer = layers // 2 if layer is None else layer
    if not -layers - 1 <= layer <= layers:
        raise DysarthricError(f"{checkpoint.name} has layers 0 to {layers}, but got {layer}")
    layer %= layers + 1
    width = (config.get("add_adapter") and config.get("output_hidden_size")) or config[
        "hidden_size"
    ]
    output_layer = {"lm_head.weight": torch.zeros(1, width), "lm_head.bias": torch.zeros(1)}
    shape = Architecture.from_config(config)
    # A large model's last state is normalised once more, which the tuned path does only to write.
    if shape is None or (shape.do_stable_layer_norm and layer == layers):
        from dysarthric.models.wav2vec2_ctc.general import GeneralModel

        return GeneralModel(checkpoint, _ONLY_BLANK, chosen, output_layer), layer / layers
    below = replace(shape, num_hidden_layers=layer, vocab_size=1)
    network = build(checkpoint, below, checkpoint.weights() | output_layer)
    rate = input_settings(checkpoint)["sampling_rate"]
    return TunedModel(network, _ONLY_BLANK, rate, chosen, exact=exact), 1.0
