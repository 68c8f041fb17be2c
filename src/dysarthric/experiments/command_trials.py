"""Which takes a command experiment enrols, and which it tests."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from os import PathLike
from pathlib import PureWindowsPath

from dysarthric.corpus import Corpus, Utterance
from dysarthric.datasets.files import identity
from dysarthric.errors import DysarthricError, FileError
from dysarthric.experiments.transcribing import plan
from dysarthric.storage import expand_home
from dysarthric.tables import read_table
from dysarthric.text import normalize

USUAL_EXAMPLES, MOST_EXAMPLES = 3, 5


@dataclass(frozen=True)
class Trial:
    """One profile, and the recordings that it is tested on. All texts are normalised.

    Attributes:
        phrases: The commands, or the one wake phrase.
        examples: One speaker's; empty if the phrases work from text alone.
        tests: One whose text is not among the phrases should be rejected.
    """

    phrases: Sequence[str]
    examples: Sequence[Utterance]
    tests: Sequence[Utterance]


def takes_of(corpus: Corpus, language: str = "en") -> Corpus:
    """The preferred recording of each take, with its text normalised."""
    firsts = (recordings[0] for recordings in plan(corpus, None))
    return corpus.containing(replace(u, text=normalize(u.text, language=language)) for u in firsts)


def most_examples(takes: Corpus) -> int:
    """The usual number, or fewer if no speaker would have a take left to test."""
    groups = (own.grouped("text").values() for own in takes.grouped("speaker").values())
    return min(USUAL_EXAMPLES, max(len(same) for own in groups for same in own) - 1)


def draw(takes: Corpus, examples: int) -> list[Trial]:
    """For each speaker, enrol the first takes of the phrases that have more, and test the rest."""
    trials = []
    for own in takes.grouped("speaker").values():
        by_text = own.grouped("text")
        phrases = {text: same for text, same in by_text.items() if len(same) > examples}
        enrolled = [take for same in phrases.values() for take in same[:examples]]
        tests = [t for text, same in by_text.items() for t in same[examples * (text in phrases) :]]
        if phrases:
            trials.append(Trial(list(phrases), enrolled, tests))
    return trials


def halves(trial: Trial) -> Iterator[Trial]:
    """If no test is of an unenrolled phrase: each half of the phrases, tested on the other."""
    if len(trial.phrases) > 1 and {test.text for test in trial.tests} <= set(trial.phrases):
        for half in (trial.phrases[::2], trial.phrases[1::2]):
            examples = [take for take in trial.examples if take.text in half]
            yield Trial(half, examples, [test for test in trial.tests if test.text not in half])


def draw_wake(takes: Corpus, phrase: str, examples: int | None) -> list[Trial]:
    """A trial for each speaker with enough takes of the phrase; from text alone, one for all."""
    own = takes.filter(lambda take: take.text == phrase)
    if not own:
        raise DysarthricError(f"no recording in the corpus has the wake phrase {phrase!r}")
    count = most_examples(own) if examples is None else examples
    if trials := draw(own, count) if count else [Trial([phrase], [], own)]:
        return trials
    raise DysarthricError(f"no speaker has over {count} takes of {phrase!r}; lower --examples")


def read_trials(path: str | PathLike[str], corpus: Corpus, language: str = "en") -> list[Trial]:
    """Fixed trials from a table with the columns ``audio`` and ``examples``.

    Paths are relative to the table, and spaces separate the examples. The corpus gives the texts.

    Raises:
        FileError: A file is not in the corpus, or a row's examples are by several speakers.
    """
    table = expand_home(path)
    known = {identity(utterance.path): utterance for utterance in corpus if utterance.path}

    def find(name: str, line: int) -> Utterance:
        found = known.get(identity(table.parent / PureWindowsPath(name).as_posix()))
        if found is None:
            raise FileError(path, f"line {line}: {name!r} is not one of the corpus's recordings")
        return replace(found, text=normalize(found.text, language=language))

    trials = []
    for row in read_table(table, ("audio", "examples")):
        examples = [find(name, row.line) for name in row.cells["examples"].split()]
        if len({example.speaker for example in examples}) != 1:
            raise FileError(path, f"line {row.line}: it needs examples, all by one speaker")
        phrases = list(dict.fromkeys(example.text for example in examples))
        trials.append(Trial(phrases, examples, [find(row.cells["audio"], row.line)]))
    if not trials:
        raise FileError(path, "holds no trials")
    return trials


def unrelated(background: Corpus, trials: Sequence[Trial]) -> Corpus:
    """The takes that neither hold a wake phrase nor are among its examples and tests."""
    phrases = {f" {phrase} " for trial in trials for phrase in trial.phrases}
    used = {identity(u.path) for t in trials for u in (*t.examples, *t.tests) if u.path}
    return background.filter(
        lambda take: (
            not any(phrase in f" {take.text} " for phrase in phrases)
            and not (take.path and identity(take.path) in used)
        )
    )
