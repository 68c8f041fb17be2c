"""The same speech through windows of several lengths."""

import numpy as np

from dysarthric.audio import conform
from dysarthric.features.cepstrum import cepstra
from dysarthric.features.filterbank import log_filterbank
from dysarthric.features.framing import FRAME_RATE, LONGEST_MS, SHORTEST_MS
from dysarthric.limits import Limits
from dysarthric.signal import Signal

_MOST_WINDOWS = 16


def multi_resolution(
    signal: Signal,
    *,
    windows: int = 3,
    shortest_ms: float = 12.5,
    longest_ms: float = 50.0,
    bands: int = 26,
    coefficients: int = 0,
) -> Signal:
    """Log filter banks or MFCCs for each of several window lengths, side by side.

    Short windows resolve bursts, and long ones harmonics. All have the same centres.

    Args:
        signal: Audio at any rate. It is conformed to 16 kHz mono first.
        windows: How many lengths, in equal ratios from the shortest to the longest.
        shortest_ms: At least 2.
        longest_ms: At most 128.
        bands: How many mel filters.
        coefficients: How many MFCCs of each window to keep; 0 for the filter banks themselves.

    Returns:
        Shape (frames, windows x bands or coefficients) at 100 Hz, the shortest window first.
    """
    Limits("windows", 2, _MOST_WINDOWS).check(windows)
    Limits("shortest_ms", SHORTEST_MS, LONGEST_MS).check(shortest_ms)
    Limits("longest_ms", shortest_ms, LONGEST_MS).check(longest_ms)
    audio, parts = conform(signal), []
    for step in range(windows):
        window_ms = min(
            longest_ms, shortest_ms * (longest_ms / shortest_ms) ** (step / (windows - 1))
        )
        energies = log_filterbank(audio, bands=bands, window_ms=window_ms)
        parts.append((cepstra(energies, coefficients) if coefficients else energies).data)
    return Signal(np.hstack(parts), FRAME_RATE)
