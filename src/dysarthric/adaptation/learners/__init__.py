"""Each family of speech models, set up for training."""

from collections.abc import Iterable

import torch

from dysarthric.adaptation.learners.learner import Learner
from dysarthric.adaptation.recipe import Recipe
from dysarthric.models.checkpoint import Checkpoint
from dysarthric.models.wav2vec2_ctc.architecture import Architecture
from dysarthric.models.whisper import is_whisper
from dysarthric.training import seeded

__all__ = ["Learner", "open_learner"]


def open_learner(
    checkpoint: Checkpoint,
    recipe: Recipe,
    language: str,
    device: torch.device,
    texts: Iterable[str],
) -> Learner:
    """The learner for a checkpoint's architecture. ``texts`` give any new vocabulary."""
    checkpoint = checkpoint.with_language(language, required=not recipe.new_vocabulary)
    with seeded(recipe.seed, device):
        if is_whisper(checkpoint):
            from dysarthric.adaptation.learners.whisper import WhisperLearner

            return WhisperLearner(checkpoint, recipe, language, device)
        if Architecture.from_config({"vocab_size": 0, **checkpoint.settings("config.json")}):
            from dysarthric.adaptation.learners.wav2vec2 import Wav2Vec2Learner

            return Wav2Vec2Learner(checkpoint, recipe, language, device, texts)
        from dysarthric.adaptation.learners.general import GeneralLearner

        return GeneralLearner(checkpoint, recipe, language, device, texts)
