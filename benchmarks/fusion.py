"""The fused recognisers on real recordings: python benchmarks/fusion.py DATA OUT PART [OPTION...]

The parts are video (the front end's speed), grid, torgo and cantonese. Options go to the command.
"""

import csv
import sys
import time
from pathlib import Path

import dysarthric as dy
from dysarthric.cli import main


def run(*arguments):
    if status := main(list(map(str, arguments))):
        sys.exit(status)


def manifest(path, rows):
    with path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([("audio", "text", "speaker", "severity"), *rows])
    return path


def video(data, out):
    paths, start = sorted((data / "grid" / "s1").iterdir())[::15], time.process_time()
    seconds = sum(dy.video.MouthFile(path)().duration for path in paths)
    print(f"{seconds / (time.process_time() - start):.0f} x real time, by processor time")


def grid(data, out, *options):
    sentences = {}
    for path in sorted((data / "grid" / "s1").iterdir()):
        said = (data / "grid" / "alignments" / f"{path.stem}.align").read_text().split()[2::3]
        sentences[path] = [word for word in said if word not in ("sil", "sp")]
    slots = (sorted(set(slot)) for slot in zip(*sentences.values(), strict=True))
    (out / "grammar.txt").write_text(" ".join(f"({' | '.join(slot)})" for slot in slots))
    rows = [(path, " ".join(words), "s1", "") for path, words in sentences.items()]
    corpus, words = manifest(out / "grid.csv", rows), out / "grammar.txt"
    # Settings were chosen on the fifth that the default split holds out, so another is scored.
    untuned = dy.datasets.splits.by_prompt(dy.load_corpus(corpus), 0.2, seed=0).train
    held_out = "id=" + ",".join(utterance.id for utterance in untuned[::4])
    chosen = ("--split", held_out, "--words", words, "--out", out / "grid")
    run("experiment", "fusion", corpus, *chosen, *options)


def torgo(data, out, *options):
    words = data / "torgo_words.txt"
    listed = set(map(dy.text.normalize, words.read_text().splitlines()))
    single = dy.load_corpus(data / "torgo").filter(lambda u: dy.text.normalize(u.text) in listed)
    takes = [recordings[0] for recordings in single.grouped("take").values()]
    corpus = manifest(out / "torgo.csv", [(u.path, u.text, u.speaker, u.severity) for u in takes])
    chosen = ("--split", "takes", "--words", words, "--out", out / "torgo")
    run("experiment", "fusion", corpus, *chosen, *options)


def cantonese(data, out, *options):
    """Scored on its own training set: it is too small to show more than that the path works."""
    corpus, model = data / "cantonese", out / "cantonese-model"
    run("fusion", "train", corpus, "--out", model, "--epochs", 120, *options)
    run("evaluate", corpus, "--model", model, "--out", out / "cantonese")


if __name__ == "__main__":
    data, out, part, *options = sys.argv[1:]
    Path(out).mkdir(parents=True, exist_ok=True)
    parts = {each.__name__: each for each in (video, grid, torgo, cantonese)}
    parts[part](Path(data).resolve(), Path(out), *options)
