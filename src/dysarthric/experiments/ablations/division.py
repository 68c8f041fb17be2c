"""Which recordings an ablation trains on, tunes on and reports."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

from dysarthric.corpus import Corpus, Utterance
from dysarthric.datasets import splits
from dysarthric.datasets.splits import Split
from dysarthric.errors import DysarthricError
from dysarthric.experiments import targets
from dysarthric.reports.table import plural

SPLITS = ("prompts", "takes", "days", "speakers")


class Divided(NamedTuple):
    """A corpus under a protocol.

    Attributes:
        folds: Each trains its own models. Their test sides hold only the scored speakers.
        tuning: The takes of those sides that are for choosing, and not for reporting.
        description: For the report.
    """

    folds: list[Split]
    tuning: frozenset[str]
    description: str


@dataclass(frozen=True)
class Division:
    """The keys of a plan's ``protocol``."""

    split: str = ""
    test_share: float | None = None
    tuning_share: float = 0.0
    seed: int = 0
    label: str = ""
    test: tuple[str, ...] = ()
    tuning: tuple[str, ...] = ()
    speakers: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        if self.label or self.test or self.tuning:
            if not (self.label and self.test) or self.split or self.test_share:
                raise DysarthricError("give either a split, or a label and its test values")
            if set(self.test) & set(self.tuning) or (self.tuning and self.tuning_share):
                raise DysarthricError("tuning needs values of its own, or else a tuning_share")
        if self.test_share is not None and self.split in ("days", "speakers"):
            raise DysarthricError(f"a split by {self.split} takes no test_share")
        if not (0 < self._share < 1 and 0 <= self.tuning_share < 1):
            raise DysarthricError("a share must lie between 0 and 1")

    def apply(self, corpus: Corpus) -> Divided:
        """Divide a corpus, or raise ``DysarthricError`` if it cannot be divided so."""
        scored = targets.chosen(corpus, self.speakers)
        folds = [
            Split(train, test.filter(lambda u: u.speaker in scored))
            for train, test in self._folds(corpus, scored)
        ]
        held_out = corpus.containing(u for fold in folds for u in fold.test)
        if not held_out:
            raise DysarthricError("no held-out recording is of a scored speaker")
        for fold in filter(lambda fold: fold.train, folds):
            targets.check_split(fold)
        tuning = held_out[:0]
        if self.tuning:
            tuning = held_out.where(**{self.label: self.tuning})
        elif self.tuning_share:
            tuning = splits.by_prompt(held_out, self.tuning_share, seed=self.seed).test
        if len(_takes(tuning)) == len(_takes(held_out)):
            raise DysarthricError("tuning leaves no recording of a scored speaker to test")
        return Divided(folds, _takes(tuning), self._describe(folds))

    @property
    def _share(self) -> float:
        return targets.TEST_SHARE if self.test_share is None else self.test_share

    def _folds(self, corpus: Corpus, scored: list[str]) -> list[Split]:
        if self.label:
            held_out = corpus.where(**{self.label: self.test + self.tuning})
            aside = _takes(held_out)
            return [Split(corpus.filter(lambda u: u.take not in aside), held_out)]
        if self.split == "speakers":
            return [fold for _, fold in splits.leave_one_speaker_out(corpus, scored)]
        if self.split == "days":
            return [splits.by_day(corpus)]
        draw = splits.by_take if self.split == "takes" else splits.by_prompt
        return [draw(corpus, self._share, seed=self.seed)]

    def _describe(self, folds: list[Split]) -> str:
        rule = f"by {self.label or self.split or SPLITS[0]}, in {plural(len(folds), 'fold')}"
        seen = sum(splits.audit(*fold).prompts.fraction * len(fold.test) for fold in folds)
        share = seen / sum(len(fold.test) for fold in folds)
        return f"Split {rule}; {share:.0%} of held-out recordings have a prompt from training."


def _takes(utterances: Iterable[Utterance]) -> frozenset[str]:
    return frozenset(utterance.take for utterance in utterances)
