"""The running noise floor of a stream."""

import numpy as np

from dysarthric.signal import Floats
from dysarthric.vad import bands

# Longer than a vowel that is held for 4 s, and short enough to follow a fan that was turned on.
_MEMORY_SECONDS = 5.0


class NoiseFloor:
    """Each band's quietest moment of the last few seconds.

    Args:
        block_frames: How many frames each call of ``hear`` brings.
    """

    def __init__(self, block_frames: int) -> None:
        block_rate = bands.FRAME_RATE / block_frames
        self._latest = self._unheard(round(bands.BACKGROUND_SECONDS * block_rate))
        self._moments = self._unheard(round(_MEMORY_SECONDS * block_rate))
        self._block_frames = block_frames
        self._blocks = 0
        self._room_known_until = 0

    @property
    def power(self) -> Floats:
        """Shape (bands,). Infinite until a whole moment has been heard."""
        lowest: Floats = self._moments.min(axis=1)
        return lowest

    def hear(self, powers: Floats) -> None:
        """Take in a block's powers, shape (frames, bands)."""
        # A muted microphone says nothing about the room, which will be back. Where no room was
        # ever heard, as behind a noise gate, digital silence is the background.
        if self._blocks < self._room_known_until and powers.min() <= bands.SILENT_POWER:
            return
        width = self._latest.shape[1]
        self._latest[:, self._blocks % width] = powers.sum(axis=0)
        moment = self._latest.sum(axis=1) / (width * self._block_frames)
        self._moments[:, self._blocks % self._moments.shape[1]] = moment
        self._blocks += 1

    def note_room(self) -> None:
        """Say that what was just heard is the sound of a room in which nobody speaks."""
        self._room_known_until = self._blocks + self._moments.shape[1]

    @staticmethod
    def _unheard(blocks: int) -> Floats:
        return np.full((len(bands.STARTS_HZ), blocks), np.inf, np.float32)
