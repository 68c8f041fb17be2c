"""What every augmentation asks of its audio."""

from dysarthric.audio import conform
from dysarthric.signal import Signal


def mono(clip: Signal) -> Signal:
    """Audio of shape (samples,) at the clip's own rate."""
    return conform(clip, round(clip.rate))
