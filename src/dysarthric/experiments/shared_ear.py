"""One pass of the model for all the profiles that are given the same audio. It loads torch."""

import hashlib
from collections.abc import Sequence

from dysarthric.commands.hearing import Ear, Heard
from dysarthric.signal import Signal

_KEPT_FRAMES = 30_000  # Ten minutes, which is 90 MB with a base model.


class SharedEar(Ear):
    """An ``Ear`` that remembers what it last heard.

    Attributes:
        plain: The one that it wraps, for timing.
    """

    def __init__(self, ear: Ear) -> None:
        vars(self).update(vars(ear))
        self.plain = ear
        self._kept: dict[tuple[float, bytes], Heard | None] = {}
        self._frames = 0

    def hear(self, clips: Sequence[Signal]) -> list[Heard | None]:
        """What the wrapped one gives."""
        keys = [(clip.rate, hashlib.sha256(clip.data.tobytes()).digest()) for clip in clips]
        new = {key: clip for key, clip in zip(keys, clips, strict=True) if key not in self._kept}
        fresh = self.plain.hear(list(new.values())) if new else []
        self._kept.update(zip(new, fresh, strict=True))
        self._frames += sum(map(_size, fresh))
        answers = [self._kept[key] for key in keys]
        while self._frames > _KEPT_FRAMES:
            self._frames -= _size(self._kept.pop(next(iter(self._kept))))
        return answers


def _size(heard: Heard | None) -> int:
    return len(heard.frames) if heard else 1
