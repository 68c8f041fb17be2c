"""Training any other CTC architecture on transformers' forward pass, one clip at a time."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import torch
import transformers
from torch import Tensor, nn

from dysarthric.adaptation.learners import perturbation
from dysarthric.adaptation.learners.borrowed import Borrowed, outputs_of
from dysarthric.adaptation.learners.ctc import CTCLearner
from dysarthric.adaptation.learners.learner import Heard, Labels
from dysarthric.adaptation.recipe import Recipe
from dysarthric.emissions import frames_needed
from dysarthric.errors import DysarthricError
from dysarthric.models import pretrained
from dysarthric.models.checkpoint import Checkpoint
from dysarthric.models.wav2vec2_ctc.general import Framing
from dysarthric.signal import Floats
from dysarthric.training.seeds import numpy_generator

# What each family calls the layers that end attention and the feed-forward block.
_GAINED = ("out_proj", "linear_out", "o_proj", "output_dense", "linear2", "dense")


class GeneralLearner(CTCLearner):
    """HuBERT, WavLM, MMS, w2v-BERT and the rest. Only the encoder's layers are adapted.

    Augmentation changes the tempo and masks frames and channels. It skips no layers.
    """

    network: Borrowed

    def __init__(
        self,
        checkpoint: Checkpoint,
        recipe: Recipe,
        language: str,
        device: torch.device,
        texts: Iterable[str],
    ) -> None:
        super().__init__(checkpoint, recipe, language, device, texts)
        self._extract = pretrained.load_extractor(checkpoint)
        model, stored = self._load()
        self._model = model.requires_grad_(False).to(device)
        # Taken out of the network, the convolutions run in `inputs`, whose result can be cached.
        self._convolve: nn.Module | None = getattr(model.base_model, "feature_extractor", None)
        if self._convolve is not None:
            model.base_model.feature_extractor = nn.Identity()
        stacks = [module for module in model.modules() if isinstance(module, nn.ModuleList)]
        layers = max(stacks, key=lambda stack: sum(part.numel() for part in stack.parameters()))
        chosen = self.chosen_layers(len(layers))
        self._last_adapted = layers[chosen[-1]]
        with torch.no_grad():
            self._framing = Framing.measure(self._probe, self.sample_rate)
        self.hop = self._framing.hop
        for index, layer in enumerate(layers):
            self.adapt(layer, self.method if index in chosen else "none", _GAINED)
        if self.has_new_vocabulary:
            self.adapt(model.lm_head, "layers")
        self.network = Borrowed(model, stored, checkpoint.name).to(device)

    def can_align(self, samples: int, labels: Labels) -> bool:
        return self._framing.frames(samples) >= max(1, frames_needed(labels))

    def inputs(self, clips: Sequence[Floats]) -> list[Tensor]:
        return [self._features(clip).to(self.arithmetic.dtype) for clip in clips]

    def hear(self, inputs: Sequence[Tensor], labels: Sequence[Labels]) -> Heard:
        if self.network.training and self.recipe.augment:
            rng = numpy_generator()
            frames = np.array([len(each) for each in inputs])
            least = self._stride * np.array([frames_needed(own) + 1 for own in labels])
            features, frames = perturbation.stretched(torch.cat(list(inputs)), frames, least, rng)
            inputs = perturbation.masked(features, frames, rng).split(frames.tolist())
        log_probs, summaries = zip(*map(self._forward, inputs), strict=True)
        return self.scored(log_probs, labels, torch.stack(summaries))

    def weights(self) -> dict[str, Tensor]:
        return self.network.weights()

    def _load(self) -> tuple[Any, dict[str, Tensor]]:
        """The network, and the weights that its own will be stored among."""
        checkpoint, classes = self.checkpoint, transformers.MODEL_FOR_CTC_MAPPING
        weights = checkpoint.weights()
        if not self.has_new_vocabulary:
            return pretrained.load_network(checkpoint, classes, weights), weights
        if any(name.startswith("ctc_head.") for name in weights):
            raise DysarthricError(f"{checkpoint.name} cannot be given a new vocabulary")
        model = pretrained.load_network(
            checkpoint,
            classes,
            {name: weight for name, weight in weights.items() if not name.startswith("lm_head.")},
            fresh=("lm_head.",),
            vocab_size=len(self.lexicon.vocabulary.tokens),
            pad_token_id=self.lexicon.blank,
        )
        model.load_state_dict(self.new_output_layer(model.lm_head.in_features), strict=False)
        return model, model.state_dict()

    def _probe(self, clip: Floats) -> int:
        """Count a clip's output frames, and note the sizes that each family names differently."""
        features = self._features(clip)
        log_probs, summary = self._forward(features)
        self.width, self._stride = len(summary), round(len(features) / len(log_probs))
        return len(log_probs)

    def _features(self, clip: Floats) -> Tensor:
        """Shape (frames, channels)."""
        extracted = self._extract(clip, sampling_rate=self.sample_rate, return_tensors="pt")
        values: Tensor = extracted.to(self.device)[self._model.main_input_name]
        if self._convolve is not None:
            values = self._convolve(values).mT
        elif "attention_mask" in extracted:
            values = values[:, extracted["attention_mask"][0].bool()]
        return values[0].contiguous()

    def _forward(self, features: Tensor) -> tuple[Tensor, Tensor]:
        """One clip's log-probabilities and summary."""
        batch = (features if self._convolve is None else features.T)[None].float()
        with outputs_of(self._last_adapted) as adapted:
            logits = self._model(batch).logits[0]
        return logits.float().log_softmax(-1), adapted[0].mean(0)
