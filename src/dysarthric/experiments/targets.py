"""Whom an experiment tests, and on which recordings."""

from collections.abc import Collection, Iterable

from dysarthric.adaptation.recipe import Recipe
from dysarthric.corpus import SYNTHETIC, Corpus, Utterance
from dysarthric.datasets import splits
from dysarthric.datasets.splits import Split
from dysarthric.errors import DysarthricError
from dysarthric.experiments.breakdown import is_control
from dysarthric.experiments.errors import about
from dysarthric.reports.table import plural
from dysarthric.text import normalize

TEST_SHARE = 0.2


def dysarthric(corpus: Corpus) -> Corpus:
    """All but controls and synthetic voices, so everything in a corpus without severity labels."""
    return corpus.filter(lambda u: not is_control(u.severity) and u.severity != SYNTHETIC)


def prompts(utterances: Iterable[Utterance]) -> set[str]:
    """The normalised texts."""
    return set(map(normalize, {utterance.text for utterance in utterances}))


def chosen(corpus: Corpus, speakers: Collection[str]) -> list[str]:
    """The named speakers, or else every dysarthric one."""
    found = corpus.where(speaker=speakers) if speakers else dysarthric(corpus)
    if not found:
        raise DysarthricError("there is no dysarthric speaker to test")
    return list(found.speakers)


def check_split(split: Split) -> None:
    """Refuse a given split that has an empty side, or a take on both."""
    if not split.train or not split.test:
        raise DysarthricError("the split needs recordings on both sides")
    if shared := splits.audit(*split).takes:
        raise DysarthricError(
            f"the split has {plural(len(shared), 'take')} on both sides, such as "
            f"{shared.values[0]!r}"
        )


def check_personal(recipe: Recipe) -> None:
    """Refuse what only ``finetune`` can do."""
    if recipe.new_vocabulary or recipe.reptile or recipe.adversarial:
        raise DysarthricError(
            "a new vocabulary, Reptile and adversarial training are for finetune, not a profile"
        )


def enrolments(
    corpus: Corpus, speakers: Iterable[str], split: Split | None, seed: int
) -> dict[str, Split]:
    """Each speaker's part of the split, or else a prompt-disjoint split of their own."""
    if split:
        check_split(split)
    parts = {}
    for speaker in speakers:
        if split:
            sides = (side.grouped("speaker").get(speaker, side[:0]) for side in split)
            parts[speaker] = Split(*sides)
            continue
        with about(f"speaker {speaker}"):
            parts[speaker] = splits.by_prompt(corpus.where(speaker=speaker), TEST_SHARE, seed=seed)
    return parts


def describe(parts: Collection[Split]) -> str:
    """How far the test recordings' prompts are new to their speakers' profiles."""
    repeated = set()
    for train, test in parts:
        enrolled = prompts(train)
        repeated |= {(u.speaker, u.take) for u in test if normalize(u.text) in enrolled}
    if not repeated:
        return "No test prompt is in its speaker's enrolment."
    takes = len({(u.speaker, u.take) for part in parts for u in part.test})
    return (
        f"In the given split, {len(repeated):,} of the {plural(takes, 'test take')} have a prompt "
        "that their speaker's enrolment also holds."
    )
