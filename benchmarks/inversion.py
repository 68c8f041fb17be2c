"""Articulatory inversion on synthetic speech, generated from known articulator tracks.

    python benchmarks/inversion.py OUT systems [--seed N]
    python benchmarks/inversion.py OUT defaults [--seed N] [--speech MINUTES] [OPTION...]

``systems`` runs ``experiment inversion`` on two corpora, at a small size. ``defaults`` times
``inversion train`` on 18 minutes from three voices, a fifth of which is held out, and compares it
with ridge regression. Further options go to that command.

Settings were chosen on seeds 0 and 1. The speech is no language, and says nothing about real
speakers.
"""

import argparse
import subprocess
import sys
import time
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy.interpolate import CubicSpline
from scipy.ndimage import gaussian_filter1d
from scipy.signal import istft, stft
from scipy.stats import pearsonr, zscore

import dysarthric as dy
from dysarthric.tables import format_csv

RATE, TRACK_RATE = 16_000, 200
HOP, WINDOW = RATE // TRACK_RATE, 400
JAW, LIPS, ROUNDING, BODY_FRONT, BODY_HEIGHT, TIP_FRONT, TIP_HEIGHT = range(7)
SENSORS = {
    "UL_x": {ROUNDING: 1.0},
    "UL_y": {LIPS: -1.0, ROUNDING: -0.3},
    "LL_x": {ROUNDING: 1.0, JAW: 0.4},
    "LL_y": {LIPS: 1.0, JAW: 0.8},
    "JAW_x": {JAW: 0.6, ROUNDING: 0.3},
    "JAW_y": {JAW: 1.0},
    "TT_x": {TIP_FRONT: 1.0, BODY_FRONT: 0.5},
    "TT_y": {TIP_HEIGHT: 1.0, JAW: 0.5},
    "TB_x": {BODY_FRONT: 1.0},
    "TB_y": {BODY_HEIGHT: 1.0, JAW: 0.4},
    "TD_x": {BODY_FRONT: 0.8, BODY_HEIGHT: -0.3},
    "TD_y": {BODY_HEIGHT: 0.7, BODY_FRONT: -0.5},
    "LC_x": {ROUNDING: 0.8, LIPS: 0.2},
    "LC_y": {JAW: 0.5, LIPS: 0.3},
}


class Site(NamedTuple):
    """What makes a corpus: its language, its sensors, its room, and its files."""

    language: int
    channels: tuple[str, ...]
    snr_db: float
    tilt: float
    audio_rate: int = RATE
    track_rate: int = TRACK_RATE
    suffix: str = "csv"


BACKGROUND = Site(1, tuple(SENSORS)[:10], 25, 0.0)
CLINIC = Site(2, tuple(SENSORS)[:8], 15, -0.5)
STUDIO = Site(3, tuple(SENSORS), 25, 0.0, 48_000, 250, "npy")


class Voice(NamedTuple):
    """A speaker. Severity, from 0 to 1, slows and reduces the movements."""

    pitch: float
    formant_scales: np.ndarray
    placement: np.ndarray
    severity: float

    @classmethod
    def draw(cls, rng, severity=0.0):
        size = rng.uniform(0.88, 1.18)
        weights = np.array([[own.get(at, 0) for at in range(7)] for own in SENSORS.values()])
        placement = weights * rng.uniform(0.7, 1.3, weights.shape)
        placement += rng.normal(0, 0.1, weights.shape)
        pitch = 140 * size**3 * rng.uniform(0.85, 1.15)
        return cls(pitch, size * rng.normal(1, 0.03, 4), placement, severity)


def gestures(site, voice, seconds, rng):
    """Positions (frames, 7), voicing and breath, for alternating consonants and vowels."""
    inventory = np.random.default_rng(site.language)
    vowels = inventory.uniform(-1, 1, (8, 7)) - 0.6 * np.isin(range(7), [JAW, LIPS, TIP_HEIGHT])
    frames, rows = round(seconds * TRACK_RATE), []
    while len(rows) < frames:
        vowel = vowels[rng.integers(len(vowels))] + rng.normal(0, 0.25, 7)
        # A consonant fixes one articulator. The others are free, and mostly unheard.
        consonant = 0.5 * vowel + rng.normal(0, 0.45, 7)
        consonant[rng.choice([LIPS, TIP_HEIGHT, BODY_HEIGHT])] = rng.uniform(1.2, 1.9)
        consonant[JAW] += 0.5
        phones = [([*consonant, rng.integers(2), 1], 0.08), ([*vowel, 1, 1], 0.13)]
        if not rows or rng.random() < 0.1:
            phones.insert(0, ([*rng.normal(0, 0.4, 7), 0, 0], 0.2))
        for target, length in phones:
            rows += [target] * round(
                TRACK_RATE * length * rng.uniform(0.7, 1.4) * (1 + voice.severity)
            )
    rows = np.array(rows[:frames], float)
    positions = gaussian_filter1d(rows[:, :7], 5 * (1 + voice.severity), axis=0)
    return positions * (1 - 0.3 * voice.severity), *gaussian_filter1d(rows[:, 7:], 2, axis=0).T


def sound(positions, voicing, breath, site, voice, rng):
    """A formant synthesiser. Seven articulators move four formants, so many shapes sound alike."""
    jaw, lips, rounding, front, height, tip_front, tip = positions.T[..., None]
    gaps = 1.1 - np.stack([lips + 0.3 * jaw, tip + 0.3 * jaw, height + 0.2 * jaw])
    gap, shares = gaps.min(axis=0), np.exp(-4 * gaps) / np.exp(-4 * gaps).sum(axis=0)
    formants = (
        250 + 520 * np.tanh(gap.clip(0) / 1.5) - 70 * jaw,
        1500
        + 420 * np.tanh(front * (1 + 0.4 * height) + 0.3 * tip_front)
        - 170 * rounding
        - 90 * lips,
        2550 + 170 * tip_front * (1 + tip) - 140 * rounding + 90 * front * height,
        3500 + 100 * tip - 80 * rounding,
    )
    hertz = np.fft.rfftfreq(WINDOW, 1 / RATE)
    tract = sum(
        0.5**number / (1 + ((hertz - scale * centre) / (70 + 30 * number)) ** 2)
        for number, (centre, scale) in enumerate(zip(formants, voice.formant_scales, strict=True))
    )
    hiss_at = (
        1200 * shares[0] + (5000 + 900 * tip_front) * shares[1] + (2400 + 500 * front) * shares[2]
    )
    hiss = np.exp(-(((hertz - hiss_at * voice.formant_scales[0]) / 900) ** 2) - (gap / 0.25) ** 2)
    opening = breath[:, None] * (0.04 + 1 / (1 + np.exp(-6 * (gap - 0.2))))
    samples = (len(positions) - 1) * HOP
    pitch = voice.pitch * np.exp(4 * gaussian_filter1d(rng.normal(0, 0.3, len(positions)), 25))
    cycles = np.cumsum(np.repeat(pitch, HOP)[:samples]) / RATE
    pulses, noise = (
        stft(source, nperseg=WINDOW, noverlap=WINDOW - HOP)[2].T
        for source in (10 * np.diff(np.floor(cycles), prepend=0), rng.normal(size=samples))
    )
    larynx = voicing[:, None] * pulses + (0.1 + 0.3 * voice.severity) * noise
    spectra = larynx * tract * opening + 0.15 * noise * hiss * breath[:, None]
    audio = istft(
        (spectra * (1 + hertz / 1000) ** site.tilt).T, nperseg=WINDOW, noverlap=WINDOW - HOP
    )[1]
    audio += rng.normal(0, audio.std() * 10 ** (-site.snr_db / 20), len(audio))
    return dy.Signal(audio * rng.uniform(0.2, 0.8) / np.abs(audio).max(), RATE)


def write_corpus(folder, site, severities, takes, seed, seconds=(2.0, 4.0)):
    """A synthetic corpus with a speaker for each severity. Returns its manifest."""
    rng, rows = np.random.default_rng([seed, site.language]), []
    folder.mkdir(parents=True, exist_ok=True)
    kept = [list(SENSORS).index(name) for name in site.channels]
    for number, severity in enumerate(severities):
        voice, rest = Voice.draw(rng, severity), rng.normal(0, 15, len(kept))
        speaker = f"synthetic{site.language}_{number}"
        for take in range(takes):
            name = f"{speaker}_{take}"
            positions, *source = gestures(site, voice, rng.uniform(*seconds), rng)
            audio = sound(positions, *source, site, voice, rng)
            tracks = 4 * positions @ voice.placement[kept].T + rest + rng.normal(0, 1, len(kept))
            tracks += gaussian_filter1d(rng.normal(0, 2, tracks.shape), 6, axis=0)
            times = np.arange(round(audio.duration * site.track_rate)) / site.track_rate
            tracks = CubicSpline(np.arange(len(tracks)) / TRACK_RATE, tracks)(times)
            wav, ema = folder / f"{name}.wav", folder / f"{name}.{site.suffix}"
            wav.write_bytes(dy.audio.encode_wav(dy.audio.conform(audio, site.audio_rate)))
            if site.suffix == "npy":
                np.save(ema, tracks)
            else:
                np.savetxt(ema, tracks, "%.3f", ",", header=",".join(site.channels), comments="")
            label = "moderate" if severity else "control"
            rows.append([wav.name, ema.name, site.track_rate, speaker, label])
    manifest = folder / "synthetic.csv"
    manifest.write_bytes(format_csv(["audio", "ema", "ema_rate", "speaker", "severity"], rows))
    return manifest


def systems(out, seed):
    severities = [0, 0, 0, 0, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9]
    target, background = (
        dy.load_corpus(manifest, needs_texts=False)
        for manifest in (
            write_corpus(out / "clinic", CLINIC, severities, 5, seed),
            write_corpus(out / "background", BACKGROUND, [0] * 16, 20, seed),
        )
    )
    recipe = replace(dy.inversion.PAPER_RECIPE, units=48, layers=2, stride=2, steps=800, seed=seed)
    started = time.process_time()
    print(dy.experiments.inversion(target, out=out, background=background, recipe=recipe))
    print(f"{(time.process_time() - started) / 60:.1f} CPU minutes")


def ridge_correlation(train, test):
    """Of ridge regression on the MFCCs of 0.3 s, with each recording standardised."""

    def arrays(utterance):
        cepstra, tracks = zscore(dy.features.mfcc(utterance.load()).data), utterance.load("ema")
        frames = np.arange(min(len(cepstra), len(tracks)))
        stacked = cepstra.take(frames[:, None] + np.arange(-15, 16, 3), axis=0, mode="clip")
        return stacked.reshape(len(frames), -1), zscore(tracks.data[frames])

    inputs, tracks = (np.vstack(own, dtype=float) for own in zip(*map(arrays, train), strict=True))
    weights = np.linalg.solve(inputs.T @ inputs + 1e3 * np.eye(inputs.shape[1]), inputs.T @ tracks)
    return np.mean([pearsonr(x @ weights, y).statistic for x, y in map(arrays, test)])


def speed(inverter, recordings):
    """In multiples of real time, for one call after another."""
    started = time.perf_counter()
    for audio in recordings:
        inverter(audio)
    return sum(audio.duration for audio in recordings) / (time.perf_counter() - started)


def defaults(out, seed, minutes, options):
    takes = max(5, round(60 * minutes / 3 / 3))  # Three voices, and 3 s a take on average.
    header, *rows = write_corpus(out, STUDIO, [0] * 3, takes, seed).read_text().splitlines()
    parts = {"train.csv": [row for at, row in enumerate(rows) if at % 5], "test.csv": rows[::5]}
    for name, own in parts.items():
        (out / name).write_text("\n".join([header, *own]))
    train, test = (dy.load_corpus(out / name, needs_texts=False) for name in parts)

    command = ["inversion", "train", out / "train.csv", "--out", out / "model", "--overwrite"]
    started = time.perf_counter()
    subprocess.run([sys.executable, "-m", "dysarthric", *command, *options], check=True)
    inverter = dy.inversion.Inverter.load(out / "model")
    correlation = dy.experiments.evaluate_inversion(inverter, test).correlation
    print(f"Training and scoring: {(time.perf_counter() - started) / 60:.1f} minutes")
    print(f"Held-out correlation, synthetic speech: {correlation:.3f}")
    print(f"The same for ridge regression: {ridge_correlation(train, test):.3f}")

    # Lengths that the model has not just met, and at 48 kHz, so that resampling is timed too.
    short = [dy.audio.conform(each.load(), STUDIO.audio_rate) for each in train[:100]]
    long = dy.Signal(np.concatenate([audio.data for audio in short]), STUDIO.audio_rate)
    print(f"Recordings of 2 to 4 s: {speed(inverter, short):.0f}x real time")
    print(f"One of {long.duration:.0f} s: {speed(inverter, [long]):.0f}x real time")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("out", type=Path)
    parser.add_argument("job", choices=["systems", "defaults"])
    parser.add_argument("--seed", type=int, default=2)
    parser.add_argument("--speech", type=float, default=18, metavar="MINUTES")
    chosen, options = parser.parse_known_args()
    if chosen.job == "defaults":
        defaults(chosen.out, chosen.seed, chosen.speech, options)
    elif options:
        parser.error(f"systems takes no {options[0]}")
    else:
        systems(chosen.out, chosen.seed)
