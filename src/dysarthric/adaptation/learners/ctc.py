"""What all CTC models share in training: the vocabulary, the labels and the loss."""

import math
from collections.abc import Iterable, Sequence
from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from dysarthric import decoding, storage
from dysarthric.adaptation.learners.learner import Heard, Labels, Learner, Spelled
from dysarthric.adaptation.recipe import Method, Recipe
from dysarthric.decoding import Lexicon
from dysarthric.emissions import Emissions, Vocabulary
from dysarthric.errors import DysarthricError
from dysarthric.models.checkpoint import Checkpoint
from dysarthric.models.wav2vec2_ctc import input_settings
from dysarthric.models.wav2vec2_ctc.vocabulary import read_vocabulary
from dysarthric.text import normalize

_NEW_MARKERS = {"pad_token": "<pad>", "unk_token": "<unk>", "word_delimiter_token": "|"}


def has_output_layer(checkpoint: Checkpoint) -> bool:
    """False for a checkpoint that was only pre-trained."""
    kinds = checkpoint.settings("config.json").get("architectures") or ["ForCTC"]
    return any(kind.endswith("ForCTC") for kind in kinds)


class CTCLearner(Learner):
    """A ``Learner`` with a CTC output layer.

    Args:
        checkpoint: The model to start from.
        recipe: What to train.
        language: The one spoken; empty if unknown.
        device: Where to train.
        texts: The training texts, from which any new vocabulary is built.
    """

    learning_rates: ClassVar[dict[Method, float]] = {"lora": 7e-4, "layers": 4e-5, "lhuc": 5e-2}
    lexicon: Lexicon

    def __init__(
        self,
        checkpoint: Checkpoint,
        recipe: Recipe,
        language: str,
        device: torch.device,
        texts: Iterable[str],
    ) -> None:
        super().__init__(checkpoint, recipe, language, device)
        self.sample_rate = input_settings(checkpoint)["sampling_rate"]
        self.has_new_vocabulary = recipe.new_vocabulary or not has_output_layer(checkpoint)
        if not self.has_new_vocabulary:
            self.lexicon = decoding.build_lexicon(read_vocabulary(checkpoint), language)
        elif not language:
            raise DysarthricError("a new vocabulary needs its language, as in --language en")
        else:
            letters = sorted({c for text in texts for c in self._normalized(text)} - {" "})
            self.lexicon = Lexicon(Vocabulary(("", "", " ", *letters), blank=0))

    def spell(self, text: str) -> Spelled:
        lexicon, words = self.lexicon, self._normalized(text).split()
        ways = [lexicon.spell(word) for word in words]
        if lexicon.vocabulary.is_phonetic:
            lacking = {word for word, own in zip(words, ways, strict=True) if not own}
        else:
            lacking = set("".join(words)) - set("".join(lexicon.vocabulary.tokens))
        gap = [lexicon.delimiter] if lexicon.delimiter >= 0 else []
        labels = [label for own in ways for label in (*gap, *own[0])] if all(ways) else []
        return Spelled(tuple(labels[len(gap) :]), frozenset(lacking))

    def written(self, labels: Labels) -> str:
        return "".join(self.lexicon.vocabulary.tokens[label] for label in labels).strip()

    def new_output_layer(self, width: int) -> dict[str, Tensor]:
        """Starting weights for the new vocabulary, under transformers' names.

        If the checkpoint already writes most of the tokens, those keep their rows.
        """
        tokens = self.lexicon.vocabulary.tokens
        weight, bias = 0.02 * torch.randn(len(tokens), width), torch.zeros(len(tokens))
        # Most frames are blank. If the layer had to learn that, the encoder would help by giving
        # the same output for any sound, and rarely recover.
        bias[self.lexicon.blank] = math.log(len(tokens))
        stored = self.checkpoint.weights()
        if has_output_layer(self.checkpoint) and "lm_head.bias" in stored:
            old = read_vocabulary(self.checkpoint)
            rows = {at: old.tokens.index(t) for at, t in enumerate(tokens) if t and t in old.tokens}
            if 2 * len(rows) >= len(tokens):
                for at, row in {self.lexicon.blank: old.blank, **rows}.items():
                    weight[at], bias[at] = (
                        stored["lm_head.weight"][row],
                        stored["lm_head.bias"][row],
                    )
        return {"lm_head.weight": weight, "lm_head.bias": bias}

    def scored(
        self, log_probs: Sequence[Tensor], labels: Sequence[Labels], summaries: Tensor
    ) -> Heard:
        """From each clip's float32 (frames, tokens), to its loss and its text."""
        losses = functional.ctc_loss(
            nn.utils.rnn.pad_sequence(list(log_probs)),
            torch.tensor([label for own in labels for label in own], device=self.device),
            torch.tensor([len(clip) for clip in log_probs]),
            torch.tensor([len(own) for own in labels]),
            blank=self.lexicon.blank,
            reduction="none",
            # Every clip was checked, but a sped-up copy of one may be a frame short.
            zero_infinity=self.network.training,
        )
        texts = [] if self.network.training else [self._greedy(clip) for clip in log_probs]
        return Heard(losses, summaries, texts)

    def files(self) -> dict[str, bytes]:
        if not self.has_new_vocabulary:
            return super().files()
        names = [*_NEW_MARKERS.values(), *self.lexicon.vocabulary.tokens[len(_NEW_MARKERS) :]]
        config = self.checkpoint.settings("config.json")
        family = (config.get("architectures") or ["Wav2Vec2Model"])[0]
        family = family.partition("For")[0].removesuffix("Model")
        no_markers = {"bos_token": None, "eos_token": None}
        documents: dict[str, dict[str, Any]] = {
            "config.json": config
            | {"architectures": [f"{family}ForCTC"], "vocab_size": len(names), "pad_token_id": 0},
            "vocab.json": {name: index for index, name in enumerate(names)},
            "tokenizer_config.json": {
                "tokenizer_class": "Wav2Vec2CTCTokenizer",
                **_NEW_MARKERS,
                **no_markers,
            },
            "preprocessor_config.json": {
                name: value
                for name, value in input_settings(self.checkpoint).items()
                if name != "processor_class"
            },
        }
        return {name: storage.encode_json(document) for name, document in documents.items()}

    def _normalized(self, text: str) -> str:
        return normalize(text, language=self.language or "und")

    def _greedy(self, log_probs: Tensor) -> str:
        frames, vocabulary = log_probs.detach().cpu().numpy(), self.lexicon.vocabulary
        return decoding.greedy(Emissions(frames, vocabulary, np.zeros(len(frames)), 0.0)).text
