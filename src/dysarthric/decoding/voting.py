"""ROVER (Fiscus, 1997): several systems' transcripts vote on each word."""

from collections.abc import Sequence
from itertools import product, zip_longest
from operator import itemgetter
from statistics import fmean
from typing import NamedTuple, TypeAlias

from rapidfuzz.distance import Levenshtein

from dysarthric.errors import DysarthricError
from dysarthric.text import normalize
from dysarthric.transcript import Transcript, Word

_Pair: TypeAlias = tuple[int | None, int | None]
"""A place and a new word that share a column. Either may be missing."""

# Systems that share no word for longer than this are paired in order, which keeps the work linear.
_LONGEST_DISPUTE = 40


class _Ballot(NamedTuple):
    """One system's word at one place; empty if it heard none there."""

    text: str
    confidence: float
    timed: Word | None = None


def vote(
    transcripts: Sequence[Transcript], *, confidence_weight: float = 0.5, language: str = "en"
) -> Transcript:
    """Align several transcripts of one recording, and keep the word that wins at each place.

    A vote is worth ``1 - confidence_weight + confidence_weight * confidence``. A transcript's
    own confidence stands in where it has no word, or none for each word. Ties go to the earlier
    system, so put the best first. Texts are normalized for ``language``.

    Returns:
        Normalised text. A word's confidence is the sum of its voters' over the number of systems.
        There are word times if each winning word has a voter with times.

    Raises:
        DysarthricError: There is no transcript, or the weight is not from 0 to 1.
    """
    if not transcripts or not 0 <= confidence_weight <= 1:
        raise DysarthricError("a vote needs transcripts, and a confidence weight from 0 to 1")
    places: list[list[_Ballot]] = []
    for number, transcript in enumerate(transcripts):
        absent = [_Ballot("", each.confidence) for each in transcripts[: number + 1]]
        places = _aligned(places, _ballots(transcript, language), absent, confidence_weight)
    won = [voters for place in places if (voters := _winners(place, confidence_weight))[0].text]
    if not won:
        return Transcript("")
    confidences = [sum(each.confidence for each in voters) / len(transcripts) for voters in won]
    timed = [next((each.timed for each in voters if each.timed), None) for voters in won]
    words = tuple(
        Word(voters[0].text, word.start, word.end, confidence)
        for voters, word, confidence in zip(won, timed, confidences, strict=True)
        if word
    )
    text = " ".join(voters[0].text for voters in won)
    return Transcript(text, fmean(confidences), words if len(words) == len(won) else ())


def _ballots(transcript: Transcript, language: str) -> list[_Ballot]:
    texts = normalize(transcript.text, language=language).split()
    timed = [
        _Ballot(text, word.confidence, word)
        for word in transcript.words
        for text in normalize(word.text, language=language).split()
    ]
    if [each.text for each in timed] == texts:
        return timed
    return [_Ballot(text, transcript.confidence) for text in texts]


def _aligned(
    places: list[list[_Ballot]], ballots: list[_Ballot], absent: list[_Ballot], weight: float
) -> list[list[_Ballot]]:
    """Add the last system's ballots, anchored where they match the places' leading words."""
    leaders = [_winners([each for each in place if each.text], weight)[0].text for place in places]
    words = [each.text for each in ballots]
    pairs: list[_Pair] = []
    place = word = 0
    for anchor in Levenshtein.opcodes(leaders, words).as_matching_blocks():
        pairs += _by_spelling(places, words, range(place, anchor.a), range(word, anchor.b))
        place, word = anchor.a + anchor.size, anchor.b + anchor.size
        pairs += zip(range(anchor.a, place), range(anchor.b, word), strict=True)
    return [
        [*(absent[:-1] if at is None else places[at]), absent[-1] if own is None else ballots[own]]
        for at, own in pairs
    ]


def _by_spelling(
    places: list[list[_Ballot]], words: list[str], ours: range, theirs: range
) -> list[_Pair]:
    """Align a disputed stretch, so that a word competes with those that look most like it."""
    is_obvious = len(ours) * len(theirs) <= 1
    if is_obvious or max(len(ours), len(theirs)) > _LONGEST_DISPUTE:
        return list(zip_longest(ours, theirs))

    # The cheapest way to the end from each place and word: its cost, and its pairs.
    best: dict[tuple[int, int], tuple[float, tuple[_Pair, ...]]] = {}
    for place, word in product([ours.stop, *ours[::-1]], [theirs.stop, *theirs[::-1]]):
        moves: list[tuple[float, _Pair]] = []
        if place in ours and word in theirs:
            rivals = (each.text for each in places[place])
            distance = min(Levenshtein.normalized_distance(text, words[word]) for text in rivals)
            moves.append((distance, (place, word)))
        if place in ours:
            moves.append((all(each.text for each in places[place]), (place, None)))
        if word in theirs:
            moves.append((1, (None, word)))
        outcomes = [
            (cost + later, (pair, *rest))
            for cost, pair in moves
            for later, rest in [best[place + (pair[0] is not None), word + (pair[1] is not None)]]
        ]
        best[place, word] = min(outcomes, key=itemgetter(0), default=(0.0, ()))
    return list(best[ours.start, theirs.start][1])


def _winners(place: list[_Ballot], weight: float) -> list[_Ballot]:
    sides: dict[str, list[_Ballot]] = {}
    for ballot in place:
        sides.setdefault(ballot.text, []).append(ballot)
    if len(sides) == 1:
        return place
    return max(
        sides.values(), key=lambda side: sum(1 - weight + weight * b.confidence for b in side)
    )
