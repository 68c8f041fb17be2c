"""Fine-tune a model for ``commands.py DATA trials --model OUT``.

    python benchmarks/command_encoder.py DATA OUT

It learns from no take that is a test or an example in any trial. A trained example would be told
from an untrained one by more than its word.
"""

import sys
from pathlib import Path

from command_weights import read_table

import dysarthric as dy


def main(data, out):
    rows = read_table(data / "torgo_command_trials.csv")
    used = {data / path for row in rows for path in [row["audio"], *row["examples"].split()]}
    torgo = dy.load_corpus(data / "torgo")
    barred = {utterance.take for utterance in torgo if utterance.path in used}
    corpus = torgo.filter(
        lambda u: u.take not in barred and (u.severity != "control" or " " not in u.text)
    )
    print(dy.finetune(corpus, out, recipe=dy.Recipe(members=1), device="cpu"))


if __name__ == "__main__":
    main(*(Path(argument).resolve() for argument in sys.argv[1:]))
