"""Training Whisper on transformers' forward pass, one clip at a time."""

import re
from collections.abc import Sequence
from typing import ClassVar

import numpy as np
import torch
import transformers
from torch import Tensor
from torch.nn import functional
from torch.utils.checkpoint import checkpoint as recomputed

from dysarthric.adaptation.learners import perturbation
from dysarthric.adaptation.learners.borrowed import Borrowed, outputs_of
from dysarthric.adaptation.learners.learner import Heard, Labels, Learner, Spelled
from dysarthric.adaptation.recipe import Method, Recipe
from dysarthric.errors import DysarthricError
from dysarthric.models import pretrained
from dysarthric.models.adapters import Arithmetic, Frozen
from dysarthric.models.checkpoint import Checkpoint
from dysarthric.models.whisper.encoder import STRIDE
from dysarthric.models.whisper.greedy import before_loop
from dysarthric.models.whisper.spectrogram import HOP, SAMPLE_RATE, log_mel
from dysarthric.models.whisper.tokens import Alphabet
from dysarthric.signal import Floats
from dysarthric.text import normalize
from dysarthric.training.seeds import numpy_generator

_GAINED = ("out_proj", "fc2")
# The last of so many frames after a clip is pure padding, as is every later one.
_TAIL_FRAMES = 4
# 33 tokens a second, which is more than any script takes.
_FRAMES_A_TOKEN, _SPARE_TOKENS = 3, 8
_SENTENCE_START = re.compile(r"(?:^|[.!?] )\W*\w")


class WhisperLearner(Learner):
    """Whisper of any size, for one language; English if none is given.

    By default every layer of the encoder and the decoder is adapted. If the recipe chooses layers,
    only those of the encoder are, so the model's sense of the language stays as it was.
    Augmentation masks frames and bands of the clip. Labels leave out the prompt and the end.
    """

    learning_rates: ClassVar[dict[Method, float]] = {"lora": 3e-4, "layers": 1e-5, "lhuc": 1e-2}
    network: Borrowed
    sample_rate = SAMPLE_RATE

    def __init__(
        self, checkpoint: Checkpoint, recipe: Recipe, language: str, device: torch.device
    ) -> None:
        if recipe.new_vocabulary:
            raise DysarthricError("Whisper keeps its own vocabulary; a new one needs a CTC model")
        if recipe.pronunciations:
            raise DysarthricError("only a CTC model can use learned pronunciations")
        super().__init__(checkpoint, recipe, language, device)
        self.alphabet = Alphabet(checkpoint, language or "en")
        self._banned = frozenset(self.alphabet.banned)
        stored, classes = checkpoint.weights(), transformers.MODEL_FOR_SPEECH_SEQ_2_SEQ_MAPPING
        model = pretrained.load_network(checkpoint, classes, stored).requires_grad_(False)
        self._encoder, self._decoder, config = (
            model.model.encoder,
            model.model.decoder,
            model.config,
        )
        self.width, self._bands = config.d_model, config.num_mel_bins
        self._frames: int = STRIDE * config.max_source_positions
        self.least_seconds = self.longest_seconds = self._frames * HOP / SAMPLE_RATE
        self._most_tokens: int = config.max_target_positions - len(self.alphabet.prompt)

        chosen = self.chosen_layers(len(self._encoder.layers))
        self._last_adapted = self._encoder.layers[chosen[-1]]
        for index, layer in enumerate(self._encoder.layers):
            self.adapt(layer, self.method if index in chosen else "none", _GAINED)
        self.adapt(self._decoder.layers, self.method if recipe.layers is None else "none", _GAINED)
        self._output = model.proj_out = Frozen(model.proj_out, Arithmetic(self.arithmetic.dtype))
        self.network = Borrowed(model, stored, checkpoint.name).to(device)

    def spell(self, text: str) -> Spelled:
        language = self.alphabet.language
        # Decoding bans quotes, brackets and the like, so words lose them.
        words = [
            word if self._can_write(word) else normalize(word, language=language)
            for word in text.split()
        ]
        if lacking := {word for word in words if not self._can_write(word)}:
            return Spelled((), frozenset(c for c in "".join(lacking) if not self._can_write(c)))
        text = " ".join(filter(None, words))
        if not (spoken := normalize(text, language=language)):
            return Spelled(())
        # A change of case can change a letter, as with Turkish's dotless i.
        if normalize(styled := _in_whispers_style(text, language), language=language) == spoken:
            text = styled
        labels = self.alphabet.encode(f" {text}")
        # In some scripts the space is a token of its own, which may not come first.
        is_banned = labels[0] in self.alphabet.banned_first
        return Spelled(self.alphabet.encode(text) if is_banned else labels)

    def written(self, labels: Labels) -> str:
        return self.alphabet.decode(labels).strip()

    def can_align(self, samples: int, labels: Labels) -> bool:
        return 0 < samples <= self._frames * HOP and len(labels) <= self._most_tokens

    def inputs(self, clips: Sequence[Floats]) -> list[Tensor]:
        # The padding is left off, since it would be most of a cache.
        with torch.autocast("cpu", enabled=False):
            whole = (log_mel(clip, self._bands, self._frames) for clip in clips)
            return [
                spectrogram[: len(clip) // HOP + _TAIL_FRAMES].to(self.device, copy=True)
                for clip, spectrogram in zip(clips, whole, strict=True)
            ]

    def hear(self, inputs: Sequence[Tensor], labels: Sequence[Labels]) -> Heard:
        if self.network.training and self.recipe.augment:
            rng = numpy_generator()
            inputs = [_masked(spectrogram, rng) for spectrogram in inputs]
        *earlier, last = zip(inputs, labels, strict=True)
        # Each clip's activations are those of 30 s, so only one clip's are held at a time. The
        # backward pass starts with the last, and computes the others' again.
        heard = [recomputed(self._hear_one, *clip, use_reentrant=False) for clip in earlier]
        losses, summaries, texts = zip(*heard, self._hear_one(*last), strict=True)
        transcripts = [] if self.network.training else list(texts)
        return Heard(torch.stack(losses), torch.stack(summaries), transcripts)

    def weights(self) -> dict[str, Tensor]:
        return self.network.weights()

    def _can_write(self, word: str) -> bool:
        tokens = self.alphabet.encode(f" {word}")
        return max(tokens) < self.alphabet.end and self._banned.isdisjoint(tokens)

    def _hear_one(self, spectrogram: Tensor, labels: Labels) -> tuple[Tensor, Tensor, str]:
        frames, prompt = len(spectrogram), self.alphabet.prompt
        padded = functional.pad(spectrogram.T[None], (0, self._frames - frames), mode="replicate")
        with outputs_of(self._last_adapted) as adapted:
            encoded = self._encoder(padded).last_hidden_state
        tokens = torch.tensor([*prompt, *labels, self.alphabet.end], device=self.device)
        hidden = self._decoder(tokens[None, :-1], None, encoded, use_cache=False).last_hidden_state
        logits = self._output(hidden[0, len(prompt) - 1 :]).float()
        loss = functional.cross_entropy(logits, tokens[len(prompt) :], reduction="sum")
        limit = min(_SPARE_TOKENS + frames // _FRAMES_A_TOKEN, self._most_tokens)
        text = "" if self.network.training else self.written(self._greedy(encoded, limit))
        return loss, adapted[0][: frames // STRIDE].mean(0), text

    @torch.no_grad()
    def _greedy(self, encoded: Tensor, limit: int) -> Labels:
        alphabet = self.alphabet
        cache = transformers.EncoderDecoderCache(
            transformers.DynamicCache(), transformers.DynamicCache()
        )
        tokens: Labels = ()
        while len(tokens) < limit:
            new = torch.tensor([tokens[-1:] or alphabet.prompt], device=self.device)
            # By position, because the cache's keyword differs between versions of transformers.
            hidden = self._decoder(new, None, encoded, cache, use_cache=True).last_hidden_state
            logits = self._output(hidden[:, -1])[0, : alphabet.end + 1]
            logits[alphabet.banned + ([] if tokens else alphabet.banned_first)] = -torch.inf
            if (token := int(logits.argmax())) == alphabet.end:
                return tokens
            tokens += (token,)
        return before_loop(tokens)


def _masked(spectrogram: Tensor, rng: np.random.Generator) -> Tensor:
    """The last frame is spared, since it stands for all the padding."""
    clip, padding = spectrogram[:-1], spectrogram[-1:]
    return torch.cat([perturbation.masked(clip, np.array([len(clip)]), rng), padding])


def _in_whispers_style(text: str, language: str) -> str:
    """Sentences with capitals and a stop, so that training is not spent on a corpus's style."""
    if text.isupper() or text.islower():
        text = _SENTENCE_START.sub(lambda start: start[0].upper(), text.lower())
        text = re.sub(r"\bi\b", "I", text) if language == "en" else text
    has_case = text.lower() != text.upper()
    return f"{text}." if has_case and text[-1].isalnum() else text
