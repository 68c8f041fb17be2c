"""Make the tables of the survey's methods: python benchmarks/ablation.py DATA OUT JOB

The jobs are ``methods`` and ``features``. Each writes a manifest and a plan into OUT, and runs it.
"""

import csv
import sys
from pathlib import Path

import dysarthric as dy

LABELS = ("id", "text", "speaker", "severity", "take", "microphone", "day")
AUGMENTATIONS = ("vtlp", "noise", "reverb", "dysarthria", "microphones", "tempo", "volume")
FEATURES = ("mfcc", "plp", "pncc", "lpc", "reflection", "layer", "posteriorgram")


def methods(data):
    small = 'base = "small"\n'
    return 'label = "fold"\ntuning = 1\ntest = [2, 3, 4]', {
        "stock": "decoder = { match_tempo = false }",
        "default": "",
        **{name: f'base = "stock"\nenhancement = "{name}"' for name in dy.enhancement.METHODS},
        "finetuned": 'adaptation = "finetune"\nrecipe = { members = 1 }',
        "unaugmented": 'base = "finetuned"\nrecipe = { augment = false }',
        **{name: f'base = "finetuned"\naugmentation = "{name}"' for name in AUGMENTATIONS},
        "finetuned-rate": 'base = "finetuned"\nenhancement = "rate"',
        "small": 'features = "layer"',
        "autoencoder": small + 'enhancement = "autoencoder"',
        "specaugment": small + 'augmentation = "specaugment"',
    }


def features(data):
    base = 'base = "fbank"\n'
    words = f"decoder = {{ words = '{data / 'torgo_words.txt'}' }}"
    return 'split = "takes"\ntest_share = 0.3', {
        "fbank": f'features = "fbank"\nrecipe = {{ epochs = 60 }}\n{words}',
        **{name: f'{base}features = "{name}"' for name in FEATURES},
        "mfcc, pitch, jitter": base + 'features = ["mfcc", "kaldi-pitch", "jitter-shimmer"]',
        "microphones": base + 'features = "multi-resolution"\naugmentation = "microphones"',
        "specaugment": base + 'augmentation = "specaugment"',
        "autoencoder": base + 'enhancement = "autoencoder"',
    }


def write_manifest(data, path, *, only_words):
    with (data / "torgo_reference.csv").open(newline="") as table:
        folds = {(data / row["audio"]).resolve(): row["fold"] for row in csv.DictReader(table)}
    with path.open("w", newline="") as table:
        writer = csv.writer(table)
        writer.writerow(["audio", "fold", *LABELS])
        for clip in dy.load_corpus(data / "torgo"):
            is_wanted = not only_words or " " not in dy.text.normalize(clip.text)
            if is_wanted and (fold := folds.get(clip.path.resolve())):
                writer.writerow([clip.path, fold, *map(clip.label, LABELS)])


def main(data, out, job):
    data, out = Path(data).resolve(), Path(out) / job
    out.mkdir(parents=True, exist_ok=True)
    write_manifest(data, out / "torgo.csv", only_words=job == "features")
    protocol, variants = {"methods": methods, "features": features}[job](data)
    tables = "".join(f'[variants."{name}"]\n{keys}\n' for name, keys in variants.items())
    (out / "plan.toml").write_text(f'corpus = "torgo.csv"\n[protocol]\n{protocol}\n{tables}')
    print(dy.experiments.ablation(out / "plan.toml", out=out, overwrite=True))


if __name__ == "__main__":
    main(*sys.argv[1:])
