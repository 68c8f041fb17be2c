"""Measure the adaptation figures in docs/results.md: python benchmarks/adaptation.py DATA OUT JOB

JOB is finetune, scores, personalize, methods, curve or thesis. scores needs finetune's model.
"""

import csv
import os
import subprocess
import sys
import time
from dataclasses import replace
from pathlib import Path

import dysarthric as dy
from dysarthric.datasets import splits
from dysarthric.experiments.thesis_finetuning import THESIS_RECIPE
from dysarthric.tables import format_csv

AFFECTED = ["F03", "F01", "M01", "M02", "M04", "M05"]


def fixed_split(data):
    """The test holds only folds that no setting was chosen on: all of one, and a fifth of two."""
    with (data / "torgo_reference.csv").open(newline="") as table:
        folds = {(data / row["audio"]).resolve(): int(row["fold"]) for row in csv.DictReader(table)}
    corpus = dy.load_corpus(data / "torgo").filter(lambda clip: clip.path.resolve() in folds)
    test = {u.take for u in corpus if folds[u.path.resolve()] == 4}
    shared = corpus.filter(lambda clip: folds[clip.path.resolve()] in (2, 3))
    test |= {clip.take for clip in splits.by_take(shared, 0.2).test}
    return splits.Split(*(corpus.filter(lambda u, t=t: (u.take in test) == t) for t in (0, 1)))


def evaluated(corpus, out, model=dy.recognition.DEFAULT_MODEL, **options):
    if not (out / "results.json").exists():
        dy.evaluate(dy.load_recognizer(model, **options), corpus, out=out)
    return dy.Evaluation.load(out)


def show(title, systems, keep):
    parts = {name: dy.Evaluation(filter(keep, result.rows)) for name, result in systems.items()}
    first = next(iter(parts.values())).overall
    print(f"\n{title}: {first.takes} takes, {first.counts.words} words")
    for name, part in parts.items():
        interval = part.overall.interval
        print(f"  {name:<22}{part.wer:6.1%} ({interval.low:.1%} to {interval.high:.1%})")


def finetune(train, test, out):
    started = time.monotonic()
    print(dy.finetune(train, out / "model"))
    print(f"{time.monotonic() - started:.0f} s")


def scores(train, test, out):
    systems = {
        "exact": evaluated(test, out / "exact", preset="exact"),
        "fast": evaluated(test, out / "fast"),
        "whisper-small": evaluated(test, out / "whisper", "openai/whisper-small"),
        "fine-tuned, fast": evaluated(test, out / "tuned-fast", out / "model"),
        "fine-tuned, accurate": evaluated(
            test, out / "tuned-accurate", out / "model", preset="accurate"
        ),
    }
    seen = {dy.text.normalize(clip.text) for clip in train}

    def is_new(row):
        return dy.text.normalize(row.reference) not in seen

    show("Dysarthric", systems, lambda row: row.severity != "control")
    show("New prompts", systems, lambda row: row.severity != "control" and is_new(row))
    show("Seen prompts", systems, lambda row: row.severity != "control" and not is_new(row))
    show("Controls", systems, lambda row: row.severity == "control")


def personalize_command(corpus, profile):
    """Run the whole command, and print its time, its peak memory and the profile's size."""
    manifest = profile.with_suffix(".csv")
    manifest.parent.mkdir(parents=True, exist_ok=True)
    rows = [[str(clip.path.resolve()), clip.text, clip.speaker, clip.take] for clip in corpus]
    manifest.write_bytes(format_csv(["audio", "text", "speaker", "take"], rows))
    command = [sys.executable, "-m", "dysarthric", "personalize", manifest, "--out", profile]
    started = time.monotonic()
    *_, usage = os.wait4(subprocess.Popen(command, stdout=subprocess.DEVNULL).pid, 0)
    seconds, size = time.monotonic() - started, sum(p.stat().st_size for p in profile.iterdir())
    figures = f"{seconds:.0f} s, {usage.ru_maxrss * 1024 / 1e9:.2f} GB, {size / 1e6:.1f} MB"
    print(f"{profile.name}: {len(corpus)} recordings, {figures}", flush=True)


def personalize(train, test, out):
    rows = []
    for speaker in AFFECTED:
        profile = out / "profiles" / speaker
        if not (profile / "profile.json").exists():
            personalize_command(train.where(speaker=speaker), profile)
        rows += evaluated(test.where(speaker=speaker), out / "personal" / speaker, profile).rows
    systems = {
        "exact": evaluated(test, out / "exact", preset="exact"),
        "fast": evaluated(test, out / "fast"),
        "personal": dy.Evaluation(rows),
    }
    show("Severe and moderate", systems, lambda row: row.speaker in AFFECTED)
    for speaker in AFFECTED:
        show(speaker, systems, lambda row, speaker=speaker: row.speaker == speaker)


def experiment(name, train, test, out, **options):
    corpus, split = train.containing([*train, *test]), splits.Split(train, test)
    result = getattr(dy.experiments, name)(corpus, out=out, split=split, **options)
    print(*result.tables(), *result.notices, sep="\n\n")


def methods(train, test, out):
    recipes = {"recipe": dy.Recipe(members=1), "first_recipe": dy.Recipe(members=1, epochs=2)}
    experiment("methods", train, test, out / "methods", speakers=["M01", "M02", "M05"], **recipes)


def curve(train, test, out):
    options = {
        "speakers": ["M01", "M05"],
        "enrolment": [1, 3, 10],
        "recipe": dy.Recipe(members=1),
    }
    experiment("adaptation", train, test, out / "curve", **options)


def thesis(train, test, out):
    recipe = replace(THESIS_RECIPE, minutes=3)
    experiment("finetune", train, test, out / "thesis", recipe=recipe, train_on_controls=False)


if __name__ == "__main__":
    data, out, job = sys.argv[1:]
    jobs = (finetune, scores, personalize, methods, curve, thesis)
    {each.__name__: each for each in jobs}[job](*fixed_split(Path(data)), Path(out))
