"""Setting recordings aside that neither this run nor an earlier one has learned from."""

from collections.abc import Callable, Collection, Mapping
from functools import cache
from typing import NamedTuple

from dysarthric.corpus import Corpus, Utterance
from dysarthric.datasets import fingerprints, splits
from dysarthric.models.lineage import Lineage, Role
from dysarthric.text import normalize

# Holding out whole prompts would otherwise keep a good part of a small vocabulary from training.
_FEWEST_PROMPTS = 50


class Quota(NamedTuple):
    """How many takes to set aside: a share of them, within limits."""

    share: float
    fewest: int
    most: int


class Holdout:
    """Divides one corpus, given what the starting model has already seen.

    Copies of a file under different names count as one take.
    """

    def __init__(self, lineage: Lineage, seed: int) -> None:
        self._lineage, self._seed = lineage, seed
        self.fingerprints: Callable[[Utterance], tuple[str, ...]] = cache(fingerprints.every)

    def split(
        self,
        corpus: Corpus,
        quota: Quota,
        role: Role,
        *,
        barred: Collection[Role],
        by_prompt: bool = False,
    ) -> splits.Split:
        """Set aside a quota of takes, or as many as may be.

        Args:
            corpus: What is left to divide.
            quota: How many are wanted.
            role: What they are for. Those that served for it before do so again.
            barred: Earlier uses that rule a recording out.
            by_prompt: Set aside whole prompts, if there are enough of them.
        """
        earlier = {u: self._lineage.role_of(self.fingerprints(u)) for u in corpus}
        spoiled = self._with_copies(corpus, corpus.filter(lambda u: earlier[u] in barred))
        again = corpus.filter(lambda u: earlier[u] == role and u not in spoiled)
        free = corpus.filter(lambda u: earlier[u] != role and u not in spoiled)
        takes = min(max(round(quota.share * count_takes(corpus)), quota.fewest), quota.most)
        lacking, available = takes - count_takes(again), count_takes(free)
        chosen = free[:0]
        if lacking > 0 and available > 1:
            # Half of what is new is always left to learn from.
            share = min(lacking / available, 0.5)
            by_prompt = by_prompt and len({normalize(u.text) for u in free}) >= _FEWEST_PROMPTS
            draw = splits.by_prompt if by_prompt else splits.by_take
            chosen = draw(free, share, seed=self._seed).test
        aside = self._with_copies(corpus, corpus.containing([*again, *chosen]))
        return splits.Split(
            corpus.filter(lambda u: u not in aside), corpus.filter(aside.__contains__)
        )

    def roles(self, parts: Mapping[Role, Collection[Utterance]]) -> dict[str, Role]:
        """The earlier uses of recordings together with these, the most telling one for each."""
        roles = dict(self._lineage.recordings)
        for role in ("tested", "validated", "trained"):
            for utterance in parts.get(role, ()):
                for each in self.fingerprints(utterance):
                    if roles.get(each) in (None, "tested") or role == "trained":
                        roles[each] = role
        return roles

    def _with_copies(self, corpus: Corpus, part: Corpus) -> set[Utterance]:
        members = set(part)
        while True:
            known = {each for u in members for each in (*self.fingerprints(u), (u.speaker, u.take))}
            grown = {u for u in corpus if known & {*self.fingerprints(u), (u.speaker, u.take)}}
            if len(grown) == len(members):
                return members
            members = grown


def count_takes(corpus: Corpus) -> int:
    """How many acts of speaking a corpus holds."""
    return len({(utterance.speaker, utterance.take) for utterance in corpus})
