"""Fit the weights with which commands fuse their evidence, on the tuning data alone.

    python benchmarks/command_weights.py DATA

That data is TORGO's folds 0 and 1, three of the six speakers of digits, and "computer". Each trial
is also run without its true phrase, where the right answer is to reject it.
"""

import csv
import sys
import zlib
from collections import defaultdict
from functools import cache
from itertools import product
from pathlib import Path

import numpy as np
from scipy.optimize import minimize
from scipy.special import logsumexp

import dysarthric as dy
from dysarthric.commands.examples import examples_of
from dysarthric.commands.matching import WEIGHTS, Matcher

TUNING_FOLDS, TUNING_SPEAKERS = ("0", "1"), ("george", "jackson", "nicolas")
DIGITS = [dy.text.normalize(str(digit)) for digit in range(10)]
ROOMS_DB = (40, 10)
RIDGE = 1e-4


cached_read = cache(dy.audio.read)


def read_table(path):
    with path.open(newline="") as table:
        return list(csv.DictReader(table))


def trials(data):
    """Yields a kind, examples by phrase, and clips with their texts."""
    rng = np.random.default_rng(0)
    reference = {row["audio"]: row for row in read_table(data / "torgo_reference.csv")}
    for row in read_table(data / "torgo_command_trials.csv"):
        if reference[row["audio"]]["fold"] in TUNING_FOLDS:
            examples = {reference[path]["text"]: [path] for path in row["examples"].split()}
            others = [text for text in examples if text != row["text"]]
            for kind, kept in (("20", others), ("4", others[:3])):
                for own in ([row["text"]], []):
                    chosen = {text: examples[text] for text in [*kept, *own]}
                    yield f"TORGO, {kind} phrases", chosen, [(row["audio"], row["text"])]

    said = {"words": defaultdict(list), "sentences": defaultdict(list)}
    for path, row in reference.items():
        if row["fold"] in TUNING_FOLDS and "C" not in row["speaker"]:
            said["sentences" if " " in row["text"] else "words"][row["text"]].append(path)
    for kind, paths in said.items():
        for text in paths:
            others = [other for other in rng.permutation(list(paths)).tolist() if other != text]
            for size, own in product((3, 19), ([text], [])):
                clips = [(path, text) for path in paths[text][:2]]
                yield f"TORGO {kind}, no example", {t: [] for t in [*others[:size], *own]}, clips

    # Examples by other people stand in for those from another room or microphone.
    wakes = sorted(str(path.relative_to(data)) for path in data.glob("wake_words/computer/*"))
    tests = [(path, "computer") for path in wakes[9:]]
    tests += [(paths[0], text) for text, paths in said["words"].items()]
    for first in (0, 3, 6):
        yield "computer, others' takes", {"computer": wakes[first : first + 3]}, tests

    strangers = [(path, "") for path, text in tests[::2] if text not in DIGITS]
    for speaker in TUNING_SPEAKERS:
        tests = [
            (f"digits/{d}_{speaker}_{t}.wav", DIGITS[d]) for d in range(10) for t in range(5, 12)
        ]
        for takes in (0, 1, 3, 5):
            for size in (1, 1, 2, 5, 5, 9):
                examples = {
                    DIGITS[digit]: [f"digits/{digit}_{speaker}_{t}.wav" for t in range(takes)]
                    for digit in rng.permutation(10)[:size]
                }
                yield f"digits, {takes} examples", examples, tests
                if takes == 3:
                    yield "digits, other words", examples, strangers
                    for snr in ROOMS_DB:
                        heard = [((path, snr), text) for path, text in tests]
                        yield f"digits, 3 examples, {snr} dB", examples, heard


def read(data, clip):
    """A file, or a file with some of a room around it, as the voice detector would pass it on."""
    if isinstance(clip, str):
        return dy.audio.read(data / clip)
    path, snr = clip
    rng = np.random.default_rng(zlib.crc32(path.encode()))
    noise = cached_read(rng.choice(sorted(data.glob("noise/*.flac"))))
    padded = dy.Signal(np.pad(read(data, path).data, 3_200), 16_000)
    return dy.augmentation.add_noise(padded, noise, snr, rng)


def gather(data):
    """For each kind and for enrolled phrases or not, the evidence and the right answer."""
    ear = dy.commands.Ear(device="cpu")
    hear = cache(lambda path: ear.hear([read(data, path)])[0])
    example = cache(
        lambda text, path: next(examples_of([(text, read(data, path), hear(path))], ear))
    )
    groups = defaultdict(list)
    for kind, paths, clips in trials(data):
        matcher = Matcher(ear, list(paths), [example(t, path) for t in paths for path in paths[t]])
        for path, text in clips:
            evidence = np.zeros((21, len(WEIGHTS)))
            evidence[1 : len(paths) + 1] = matcher.evidence(hear(path))
            answer = 1 + list(paths).index(text) if text in paths else 0
            groups[kind, bool(answer)].append((evidence, np.arange(21) <= len(paths), answer))
    return {key: list(map(np.array, zip(*rows, strict=True))) for key, rows in groups.items()}


def fit(groups):
    def odds(weights, evidence, present):
        return np.where(present, evidence @ weights, -np.inf)

    def loss(weights):
        total, slope = RIDGE * weights @ weights, 2 * RIDGE * weights
        for (_, is_enrolled), (evidence, present, answers) in groups.items():
            scores, right = odds(weights, evidence, present), (np.arange(len(answers)), answers)
            scores -= logsumexp(scores, axis=1, keepdims=True)
            expected = np.einsum("tc,tcw->tw", np.exp(scores), evidence)
            share = 1 if is_enrolled else 0.5
            total -= share * scores[right].mean()
            slope += share * (expected - evidence[right]).mean(0)
        return total, slope

    result = minimize(loss, np.zeros(len(WEIGHTS)), jac=True)
    for (kind, is_enrolled), (evidence, present, answers) in sorted(groups.items()):
        right = np.mean(odds(result.x, evidence, present).argmax(1) == answers)
        print(f"{kind:28}{'right' if is_enrolled else 'rejected':9}{right:7.1%} of {len(answers)}")
    print(f"loss {result.fun:.3f}", dict(zip(WEIGHTS, result.x.round(2).tolist(), strict=True)))


if __name__ == "__main__":
    fit(gather(Path(sys.argv[1])))
