"""Opening a checkpoint, or a profile, with transformers' own classes."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import torch
import transformers
from torch import Tensor

from dysarthric.errors import FileError
from dysarthric.models.checkpoint import Checkpoint


def load_extractor(checkpoint: Checkpoint) -> Any:
    """What turns samples into the network's input."""
    with _loading(checkpoint):
        return transformers.AutoFeatureExtractor.from_pretrained(
            checkpoint.get_settings_directory("preprocessor_config.json"), trust_remote_code=False
        )


def load_network(
    checkpoint: Checkpoint,
    classes: Mapping[Any, Any],
    weights: Mapping[str, Tensor],
    *,
    fresh: tuple[str, ...] = (),
    **settings: Any,
) -> Any:
    """The float32 network, on the CPU and in evaluation mode. It may share the weights' memory.

    Args:
        checkpoint: Gives the configuration.
        classes: One of transformers' tables from a configuration's class to a model's.
        weights: Under the names that they are stored by.
        fresh: How the names start of weights that may be missing.
        **settings: Changes to the configuration.
    """
    settings = {**checkpoint.overrides.get("config.json", {}), **settings}
    with _loading(checkpoint):
        config = transformers.AutoConfig.from_pretrained(
            checkpoint.folder, trust_remote_code=False, **settings
        )
        if type(config) not in classes:
            raise ValueError(f"{config.model_type} is not a speech recogniser of this kind")
        network, report = classes[type(config)].from_pretrained(
            None,
            config=config,
            state_dict=dict(weights),
            dtype=torch.float32,
            output_loading_info=True,
        )
    # transformers fills the gaps with random numbers, or leaves them as it found the memory.
    for name in sorted(report["missing_keys"]):
        # Only transformers' own training reads the mask embedding.
        if name.endswith("masked_spec_embed"):
            torch.nn.init.zeros_(network.get_parameter(name))
        elif not name.startswith(fresh):
            raise FileError(checkpoint.name, f"its weights lack {name}")
    return network.eval()


@contextmanager
def _loading(checkpoint: Checkpoint) -> Iterator[None]:
    """Hide transformers' loading report, and cut its errors to one line."""
    verbosity = transformers.logging.get_verbosity()
    had_bars = transformers.logging.is_progress_bar_enabled()
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    try:
        yield
    # A damaged or foreign folder raises a different type in each architecture and format.
    except Exception as error:
        cause = str(error).partition("\n")[0]
        raise FileError(checkpoint.name, f"transformers cannot load it: {cause}") from error
    finally:
        transformers.logging.set_verbosity(verbosity)
        if had_bars:
            transformers.logging.enable_progress_bar()
