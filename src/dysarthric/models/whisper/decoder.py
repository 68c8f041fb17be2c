"""Whisper's decoder, run over a tree of token sequences.

Each distinct prefix is computed once and attends only to its ancestors. So a beam search never
reorders its cache, a list of whole texts is scored in one pass, and all of them read a single
copy of the audio's keys and values.
"""

from collections.abc import Iterable, Sequence

import numpy as np
import torch
from torch import Tensor

from dysarthric.models.whisper.layers import Parts, attend_fused, dense_copy
from dysarthric.models.whisper.tokens import Alphabet, Tokens
from dysarthric.signal import Floats

# Rows that are computed at once. It bounds the scores of attention and of the 52,000 tokens.
_BLOCK_ROWS = 128


class Decoder:
    """The decoder's weights.

    Args:
        parts: Builds the layers.
        depth: How many there are.
        timing_heads: The layer and number of each attention head that follows the speech.
    """

    def __init__(self, parts: Parts, depth: int, timing_heads: Iterable[Sequence[int]]) -> None:
        self.tokens = parts.tensor("decoder.embed_tokens.weight")
        self.positions = parts.tensor("decoder.embed_positions.weight")
        self.layers = [_DecoderLayer(parts, f"decoder.layers.{index}") for index in range(depth)]
        self.norm = parts.norm("decoder.layer_norm")
        is_tied = parts.is_tied("decoder.embed_tokens.weight", "proj_out.weight")
        self.output = parts.dense(self.tokens if is_tied else parts.tensor("proj_out.weight"), None)
        self.timing_heads = [(layer, head) for layer, head in timing_heads]


class _DecoderLayer:
    def __init__(self, parts: Parts, name: str) -> None:
        self._attend, self._dtype = parts.attend, parts.memory_dtype
        self._text_norm = parts.norm(f"{name}.self_attn_layer_norm")
        self._project_text = parts.projection(f"{name}.self_attn", "qkv")
        self._merge_text = parts.merge(f"{name}.self_attn")
        self._audio_norm = parts.norm(f"{name}.encoder_attn_layer_norm")
        self._ask_audio = parts.projection(f"{name}.encoder_attn", "q")
        self._project_audio = parts.projection(f"{name}.encoder_attn", "kv")
        self._merge_audio = parts.merge(f"{name}.encoder_attn")
        self._feed_forward = parts.feed_forward(name)

    def remember(self, encoded: Tensor) -> Tensor:
        """The audio's keys and values, shape (2, heads, frames, head width)."""
        return dense_copy(self._project_audio(encoded), self._dtype)

    def __call__(
        self, hidden: Tensor, audio: Tensor, text: Tensor, visible: Tensor, mask: Tensor
    ) -> Tensor:
        """Transform new nodes (rows, width) in place, and return their queries of the audio.

        Args:
            hidden: The new nodes.
            audio: From ``remember``.
            text: Keys and values (nodes, 2, heads, head width), with the last rows to be filled.
            visible: The nodes that any row attends to.
            mask: Which of those each row attends to, shape (rows, visible).
        """
        projected = self._project_text(self._text_norm(hidden))
        text[-len(hidden) :] = projected[1:].permute(2, 0, 1, 3)
        keys, values = text.index_select(0, visible).permute(1, 2, 0, 3)
        hidden += self._merge_text(attend_fused(projected[0], keys, values, mask))
        queries = dense_copy(self._ask_audio(self._audio_norm(hidden))[0], self._dtype)
        hidden += self._merge_audio(self._attend(queries, audio[0], audio[1]))
        self._feed_forward(hidden)
        return queries


class Hearing:
    """What Whisper makes of one stretch of audio. Sequences leave out the prompt.

    Args:
        decoder: The weights.
        alphabet: The tokens.
        encoded: The encoder's output, shape (frames, width).
    """

    def __init__(self, decoder: Decoder, alphabet: Alphabet, encoded: Tensor) -> None:
        self._decoder, self.alphabet = decoder, alphabet
        self._prompt = alphabet.prompt
        self._audio = [layer.remember(encoded) for layer in decoder.layers]
        _, heads, _, width = self._audio[0].shape
        self._text = encoded.new_empty(len(self._audio), _BLOCK_ROWS, 2, heads, width)
        # For each sequence, prompt included, the nodes from the root to its last token.
        self._paths: dict[Tokens, list[int]] = {(): []}
        self._outputs: list[Tensor] = []
        self._timing_queries: list[Tensor] = []

    @property
    def longest(self) -> int:
        """The most tokens that a sequence can have."""
        return len(self._decoder.positions) - len(self._prompt)

    def follow(self, text: str) -> None:
        """From now on, hear the audio as if this text had been said just before it."""
        alphabet = self.alphabet
        self._prompt = (alphabet.earlier, *alphabet.encode(f" {text}"), *alphabet.prompt)

    def no_speech(self) -> float:
        """The log-probability that nobody speaks, whatever came before."""
        (path,) = self._grow_whole([self.alphabet.prompt[:1]])
        logits = self._decoder.output(self._outputs[path[0]][None])[0].float()
        return float(logits.log_softmax(0)[self.alphabet.no_speech])

    def following(self, sequences: Sequence[Tokens]) -> Floats:
        """Log-probabilities of the token after each sequence, shape (sequences, end + 1)."""
        outputs = torch.stack([self._outputs[path[-1]] for path in self._grow(sequences)])
        logits = self._decoder.output(outputs)[:, : self.alphabet.end + 1].float()
        logits[:, self.alphabet.banned] = -torch.inf
        if () in sequences:
            logits[sequences.index(()), self.alphabet.banned_first] = -torch.inf
        return logits.log_softmax(1).cpu().numpy()

    def log_probs(self, sequences: Sequence[Tokens], endings: Sequence[int]) -> list[Floats]:
        """For each sequence, its tokens' log-probabilities and then that of any of ``endings``."""
        self._grow(sequences)
        wanted: dict[Tokens, set[int]] = {}
        for sequence in sequences:
            for length, token in enumerate([*sequence, -1]):
                wanted.setdefault(sequence[:length], set()).add(token)
        prefixes, found = list(wanted), {}
        for start in range(0, len(prefixes), _BLOCK_ROWS):
            block = prefixes[start : start + _BLOCK_ROWS]
            for prefix, row in zip(block, self.following(block), strict=True):
                for token in wanted[prefix]:
                    found[prefix, token] = (
                        row[token] if token >= 0 else np.logaddexp.reduce(row[list(endings)])
                    )
        return [
            np.array([found[tokens[:length], token] for length, token in enumerate([*tokens, -1])])
            for tokens in sequences
        ]

    def attention(self, tokens: Tokens, frames: int) -> Floats:
        """Where each token, and then the end, is heard: shape (heads, tokens + 1, frames)."""
        nodes = self._grow([tokens])[0][len(self._prompt) - 1 :]
        queries = torch.stack([self._timing_queries[node] for node in nodes], dim=1)
        keys = [self._audio[layer][0, head, :frames] for layer, head in self._decoder.timing_heads]
        return (queries.float() @ torch.stack(keys).float().mT).softmax(-1).cpu().numpy()

    def _grow(self, sequences: Sequence[Tokens]) -> list[list[int]]:
        """Compute whatever the tree lacks of these sequences, and return their paths."""
        return self._grow_whole([self._prompt + sequence for sequence in sequences])

    def _grow_whole(self, sequences: Sequence[Tokens]) -> list[list[int]]:
        new: list[Tokens] = []
        for sequence in sequences:
            known = len(sequence)
            while sequence[:known] not in self._paths:
                known -= 1
            for length in range(known, len(sequence)):
                new.append(sequence[: length + 1])
                self._paths[new[-1]] = [*self._paths[sequence[:length]], len(self._paths) - 1]
        for start in range(0, len(new), _BLOCK_ROWS):
            self._compute(new[start : start + _BLOCK_ROWS])
        return [self._paths[sequence] for sequence in sequences]

    def _compute(self, sequences: Sequence[Tokens]) -> None:
        decoder, count = self._decoder, len(self._outputs) + len(sequences)
        if count > self._text.shape[1]:
            self._text = torch.cat([self._text, torch.empty_like(self._text)], dim=1)
        ancestry = np.zeros((len(sequences), count), bool)
        for row, sequence in zip(ancestry, sequences, strict=True):
            row[self._paths[sequence]] = True
        used = np.flatnonzero(ancestry.any(axis=0))
        visible, mask = (
            torch.from_numpy(np.ascontiguousarray(array)).to(self._text.device)
            for array in (used, ancestry[:, used])
        )
        hidden = decoder.tokens[[sequence[-1] for sequence in sequences]]
        hidden += decoder.positions[[len(sequence) - 1 for sequence in sequences]]
        queries = [
            layer(hidden, audio, text[:count], visible, mask)
            for layer, audio, text in zip(decoder.layers, self._audio, self._text, strict=True)
        ]
        self._outputs += decoder.norm(hidden).unbind()
        timing = [queries[layer][head] for layer, head in decoder.timing_heads]
        self._timing_queries += torch.stack(timing).unbind(1)
