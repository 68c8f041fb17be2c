"""The WORLD vocoder: speech to pitch, mel-cepstra and aperiodicity, and back."""

import hashlib
import threading
import warnings
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from os import PathLike
from pathlib import Path
from typing import Any, Self

import numpy as np
import safetensors.numpy
from numpy.typing import NDArray

from dysarthric import extras, storage
from dysarthric.audio import SPEECH_RATE, conform
from dysarthric.cores import map_on_cores
from dysarthric.corpus import Stream
from dysarthric.cuts import quiet_pieces
from dysarthric.errors import AudioError, DysarthricError
from dysarthric.limits import Limits
from dysarthric.signal import Floats, Signal

FRAME_RATE = 200
"""Frames a second."""
HOP = SPEECH_RATE // FRAME_RATE
"""Samples a frame."""
COEFFICIENTS = 34
"""Mel-cepstral coefficients by default, counting the energy term."""
LOWEST_PITCH, HIGHEST_PITCH = 55.0, 700.0
"""In Hz."""

_FRAME_MS = 1000 / FRAME_RATE
_FFT_SIZE = 1024
_MOST_COEFFICIENTS = 80
_WARP = 0.42
"""The all-pass constant that approximates the mel scale at 16 kHz."""
_PIECES = (8 * FRAME_RATE, (3 * FRAME_RATE, 6 * FRAME_RATE), 20)
_CONTEXT_FRAMES = 20
_CACHE_VERSION = 1


@dataclass(frozen=True, eq=False)
class Analysis:
    """A recording as WORLD describes it, in frames of 5 ms.

    Attributes:
        f0: Shape (frames,), in Hz; 0 where the speech is unvoiced.
        cepstra: Mel-cepstra of the log amplitude, shape (frames, coefficients). The first
            coefficient is the level, in nepers.
        aperiodicity: Shape (frames, bands), in dB.
        samples: The recording's length at 16 kHz.
    """

    f0: Floats
    cepstra: Floats
    aperiodicity: Floats
    samples: int


@dataclass(frozen=True)
class PitchRange:
    """The mean and the standard deviation of a speaker's log F0, with F0 in Hz."""

    mean: float
    deviation: float

    @classmethod
    def of(cls, contours: Iterable[Floats]) -> Self | None:
        """From F0 contours in Hz; ``None`` if their pitch never varies, as in whispering."""
        f0 = np.concatenate([np.zeros(0), *contours])
        logs = np.log(f0[f0 > 0])
        return cls(float(logs.mean()), float(logs.std())) if len(np.unique(logs)) > 1 else None


def convert_pitch(f0: Floats, source: PitchRange, target: PitchRange) -> Floats:
    """The log-Gaussian transform of a contour (frames,) in Hz. Unvoiced frames stay 0."""
    standard = (np.log(np.where(f0 > 0, f0, 1)) - source.mean) / source.deviation
    logs = (target.mean + target.deviation * standard).clip(*np.log([LOWEST_PITCH, HIGHEST_PITCH]))
    return np.where(f0 > 0, np.exp(logs), 0).astype(np.float32)


def analyze(audio: Signal, coefficients: int = COEFFICIENTS) -> Analysis:
    """Analyse audio of any rate and channels, as 16 kHz mono. A frame starts every 80 samples."""
    Limits("coefficients", 2, _MOST_COEFFICIENTS).check(coefficients)
    world, (to_cepstra, _) = _pyworld(), _warping(coefficients)
    samples = conform(audio).data
    count = max(1, -(-len(samples) // HOP))
    frames = np.pad(samples, (0, count * HOP - len(samples))).reshape(count, HOP)

    def analyze_piece(piece: slice) -> list[Floats]:
        heard, kept = _with_context(piece)
        wave = frames[heard].ravel().astype(np.float64)
        f0, times = world.dio(wave, SPEECH_RATE, LOWEST_PITCH, HIGHEST_PITCH, 2.0, _FRAME_MS)
        f0, times = f0[kept].copy(), times[kept].copy()
        f0 = world.stonemask(wave, f0, times, SPEECH_RATE)
        power = world.cheaptrick(wave, f0, times, SPEECH_RATE, fft_size=_FFT_SIZE)
        noise = world.d4c(wave, f0, times, SPEECH_RATE, fft_size=_FFT_SIZE)
        parts = (
            f0,
            _product(np.log(power), to_cepstra),
            world.code_aperiodicity(noise, SPEECH_RATE),
        )
        return [part.astype(np.float32) for part in parts]

    pieces = map_on_cores(analyze_piece, quiet_pieces(frames, *_PIECES))
    f0, cepstra, aperiodicity = map(np.concatenate, zip(*pieces, strict=True))
    return Analysis(f0, cepstra, aperiodicity, len(samples))


def spectral_envelope(cepstra: NDArray[np.floating]) -> NDArray[np.float64]:
    """From mel-cepstra (frames, coefficients) to power (frames, 513), from 0 to 8 kHz."""
    return np.exp(_product(cepstra.astype(np.float64), _warping(cepstra.shape[1])[1]))


def synthesize(analysis: Analysis) -> Signal:
    """Audio at 16 kHz, of the analysed length. It is scaled down if it would pass full scale."""
    world = _pyworld()

    def synthesize_piece(piece: slice) -> Floats:
        heard, kept = _with_context(piece)
        # WORLD extrapolates from the last two frames, and reads past an array that has one.
        f0, cepstra, bands = (
            np.concatenate([part[heard], part[heard][-1:]]).astype(np.float64)
            for part in (analysis.f0, analysis.cepstra, analysis.aperiodicity)
        )
        noise = world.decode_aperiodicity(np.ascontiguousarray(bands), SPEECH_RATE, _FFT_SIZE)
        wave = world.synthesize(f0, spectral_envelope(cepstra), noise, SPEECH_RATE, _FRAME_MS)
        return np.asarray(wave[kept.start * HOP : kept.stop * HOP], np.float32)

    parts = (analysis.f0, analysis.cepstra, analysis.aperiodicity)
    if {len(part) for part in parts} != {max(1, -(-analysis.samples // HOP))}:
        raise DysarthricError(f"every part of an analysis needs one frame for each {HOP} samples")
    if not all(np.isfinite(part).all() for part in parts) or analysis.f0.max() > SPEECH_RATE / 4:
        raise DysarthricError("an analysis must be finite, with F0 of at most 4,000 Hz")
    pieces = quiet_pieces(analysis.cepstra, *_PIECES, lambda cepstra: cepstra[:, 0])
    wave = np.concatenate(map_on_cores(synthesize_piece, pieces))[: analysis.samples]
    wave /= max(wave.max(initial=1), -wave.min(initial=-1))
    return Signal(wave, SPEECH_RATE)


def resynthesize(audio: Signal) -> Signal:
    """Audio through the vocoder and nothing else, at 16 kHz."""
    return synthesize(analyze(audio))


def analyze_corpus(
    recordings: Sequence[Stream],
    *,
    coefficients: int = COEFFICIENTS,
    cache: str | PathLike[str] | None = None,
    progress: Callable[[int, int], None] | None = None,
) -> list[Analysis | AudioError]:
    """Analyse recordings on every core. One that cannot be read gives its error.

    Args:
        recordings: Loaders, such as each utterance's ``load``.
        coefficients: As for ``analyze``.
        cache: A folder where analyses are kept, by their audio's content. Speech can be rebuilt
            from them, so guard it like the recordings.
        progress: Called with the recordings done and the recordings in all.
    """
    _pyworld()
    folder = None if cache is None else storage.claim(storage.expand_home(cache), [])
    locks: dict[str, threading.Lock] = {}

    def analyze_one(load: Stream) -> Analysis | AudioError:
        try:
            audio = conform(load())
        except AudioError as error:
            return error
        if folder is None:
            return analyze(audio, coefficients)
        digest = hashlib.sha256(audio.data.tobytes()).hexdigest()[:32]
        # Copies of one recording share a file, which one thread writes.
        with locks.setdefault(digest, threading.Lock()):
            path = folder / f"{digest}-{coefficients}-{_CACHE_VERSION}.safetensors"
            return _cached(audio, coefficients, path)

    return map_on_cores(analyze_one, recordings, progress)


def _cached(audio: Signal, coefficients: int, path: Path) -> Analysis:
    with suppress(OSError, TypeError, safetensors.SafetensorError):
        return Analysis(**safetensors.numpy.load_file(path), samples=len(audio))
    analysis = analyze(audio, coefficients)
    arrays = {name: part for name, part in vars(analysis).items() if name != "samples"}
    storage.write_atomic(path, safetensors.numpy.save(arrays))
    return analysis


def _with_context(piece: slice) -> tuple[slice, slice]:
    """The frames to work on, and where the piece lies within them."""
    first = max(0, piece.start - _CONTEXT_FRAMES)
    return slice(first, piece.stop + _CONTEXT_FRAMES), slice(
        piece.start - first, piece.stop - first
    )


def _product(rows: NDArray[np.float64], matrix: NDArray[np.float64]) -> NDArray[np.float64]:
    # BLAS would start threads of its own, which spin beside ours.
    return np.asarray(np.einsum("ij,jk->ik", rows, matrix))


@cache
def _warping(coefficients: int) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """Matrices from log power to mel-cepstra and back: a cosine series in warped frequency."""
    plain = np.linspace(0, np.pi, _FFT_SIZE // 2 + 1)
    warped = plain + 2 * np.arctan2(_WARP * np.sin(plain), 1 - _WARP * np.cos(plain))
    cosines = np.cos(np.arange(coefficients)[:, None] * warped)
    stretch = (1 - _WARP**2) / (1 - 2 * _WARP * np.cos(plain) + _WARP**2)
    stretch[[0, -1]] /= 2
    forward = (cosines * stretch).T / (len(plain) - 1)
    forward[:, 0] /= 2
    return np.ascontiguousarray(forward), 2 * cosines


@cache
def _pyworld() -> Any:
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "pkg_resources is deprecated")
        return extras.require("conversion")
