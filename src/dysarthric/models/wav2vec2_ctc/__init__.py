"""Any transformers CTC checkpoint. wav2vec2 runs on a tuned path that skips transformers."""

from collections.abc import Mapping
from os import PathLike
from typing import Any

from torch import Tensor

from dysarthric.errors import FileError
from dysarthric.models.checkpoint import Checkpoint
from dysarthric.models.ctc_model import EncodingModel
from dysarthric.models.hardware import choose_device
from dysarthric.models.wav2vec2_ctc.architecture import Architecture
from dysarthric.models.wav2vec2_ctc.network import Wav2Vec2
from dysarthric.models.wav2vec2_ctc.tuned import TunedModel
from dysarthric.models.wav2vec2_ctc.vocabulary import read_vocabulary

__all__ = ["load"]


def load(
    model: str | PathLike[str] | Checkpoint, *, exact: bool = False, device: str | None = None
) -> EncodingModel:
    """Load a CTC model.

    Args:
        model: A hub name or a folder.
        exact: Run in float32, one clip at a time, instead of as fast as the device can.
        device: ``cpu``, ``cuda`` or ``cuda:N``. The default is CUDA if there is one.
    """
    chosen = choose_device(device)
    checkpoint = Checkpoint.find(model, defer_weights=True).with_language("", required=False)
    config = checkpoint.settings("config.json")
    kinds = config.get("architectures") or ["ForCTC"]
    if not any(kind.endswith("ForCTC") for kind in kinds):
        raise FileError(checkpoint.name, f"not a CTC speech recogniser, but a {kinds[0]}")
    vocabulary = read_vocabulary(checkpoint)
    shape = Architecture.from_config(config)
    inputs = input_settings(checkpoint)
    if shape is None:
        from dysarthric.models.wav2vec2_ctc.general import GeneralModel

        return GeneralModel(checkpoint, vocabulary, chosen)
    network = build(checkpoint, shape, checkpoint.weights())
    return TunedModel(network, vocabulary, inputs["sampling_rate"], chosen, exact=exact)


def input_settings(checkpoint: Checkpoint) -> dict[str, Any]:
    """How the checkpoint wants its audio."""
    inputs = checkpoint.settings("processor_config.json").get("feature_extractor")
    inputs = inputs or checkpoint.settings("preprocessor_config.json")
    if not inputs:
        raise FileError(
            checkpoint.name, "it lacks preprocessor_config.json; save its processor too"
        )
    return {"do_normalize": True, "sampling_rate": 16_000, **inputs}


def build(checkpoint: Checkpoint, shape: Architecture, weights: Mapping[str, Tensor]) -> Wav2Vec2:
    """The float32 network with these weights, which have transformers' names."""
    standardize = input_settings(checkpoint)["do_normalize"]
    try:
        return Wav2Vec2.from_weights(shape, weights, standardize=standardize)
    except KeyError as error:
        raise FileError(checkpoint.name, f"its weights lack {error.args[0]}") from error
    except RuntimeError as error:
        raise FileError(checkpoint.name, "its weights do not match its config.json") from error
