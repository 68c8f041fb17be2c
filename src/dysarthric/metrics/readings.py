"""Selecting, for each written form such as ``911``, the reading that matches the other text."""

from collections.abc import Sequence
from itertools import accumulate

from rapidfuzz.distance import Indel, LCSseq, Levenshtein

from dysarthric.text import Segment

# Each form is compared within this many words on either side, so the search is linear in length.
_CONTEXT_WORDS = 24
_MAX_PASSES = 4
_MASK = "*"


def select_readings(reference: Sequence[Segment], hypothesis: Sequence[Segment]) -> tuple[str, str]:
    """Return both normalized texts, after a coordinate descent on their edit distance.

    The hypothesis changes first, so a reference keeps its default reading where that can match.
    """
    hypothesis_words, reference_words = _descend(hypothesis, reference)
    if reference_words != hypothesis_words and all(
        any(s.iter_readings for s in side) for side in (reference, hypothesis)
    ):
        candidates = [(reference_words, hypothesis_words), _descend(reference, hypothesis)]
        reference_words, hypothesis_words = min(
            candidates, key=lambda pair: Levenshtein.distance(*pair)
        )
    return " ".join(reference_words), " ".join(hypothesis_words)


def _descend(first: Sequence[Segment], second: Sequence[Segment]) -> tuple[list[str], list[str]]:
    """Improve the readings of ``first`` and ``second`` in turn, and return the words of both."""
    sides = [(segments, [s.text.split() for s in segments]) for segments in (first, second)]
    for _ in range(_MAX_PASSES):
        changes = [
            _improve_readings(*side, _mask_alternatives(*other))
            for side, other in (sides, sides[::-1])
        ]
        words = _flatten(sides[0][1]), _flatten(sides[1][1])
        if not any(changes) or words[0] == words[1]:
            break
    return words


def _mask_alternatives(segments: Sequence[Segment], selected: Sequence[list[str]]) -> list[str]:
    """Mask the non-default readings, or else 20°C and 20°F would both become "degrees"."""
    return _flatten(
        [
            [_MASK] * len(words) if s.iter_readings and " ".join(words) != s.text else words
            for s, words in zip(segments, selected, strict=True)
        ]
    )


def _flatten(selected: Sequence[list[str]]) -> list[str]:
    return [word for words in selected for word in words]


def _improve_readings(
    segments: Sequence[Segment], selected: list[list[str]], other: list[str]
) -> bool:
    """Update each written form's entry in ``selected``, and return whether any changed."""
    words = _flatten(selected)
    if words == other or not other or not any(segment.iter_readings for segment in segments):
        return False
    positions = _map_positions(words, other)
    ends = list(accumulate(map(len, selected)))
    updated: list[str] = []
    updated_ends: list[int] = []
    first_index, has_changed = 0, False
    for index, segment in enumerate(segments):
        if segment.iter_readings:
            start, end = ends[index] - len(selected[index]), ends[index]
            while ends[first_index] <= start - _CONTEXT_WORDS:
                first_index += 1
            # The window starts at the same word in the updated text and in the aligned one.
            window_start = ends[first_index - 1] if first_index else 0
            skipped_count = 0
            if not segments[first_index].iter_readings:
                skipped_count = max(0, start - _CONTEXT_WORDS - window_start)
            before = updated[
                (updated_ends[first_index - 1] if first_index else 0) + skipped_count :
            ]
            after = words[end : end + _CONTEXT_WORDS]
            low = positions[window_start + skipped_count] if window_start + skipped_count else 0
            window = other[low : positions[end + len(after)]]
            if before + selected[index] + after != window:
                readings = [reading.split() for reading in dict.fromkeys(segment.iter_readings())]
                best = _select_reading(readings, before, after, window)
                has_changed |= best != selected[index]
                selected[index] = best
        updated += selected[index]
        updated_ends.append(len(updated))
    return has_changed


def _select_reading(
    readings: Sequence[list[str]], before: list[str], after: list[str], window: list[str]
) -> list[str]:
    """Return the nearest reading. Another than the first must gain hits or occur in ``window``.

    Without that condition, a number that was missed entirely would get its shortest reading.
    """
    default_hits = LCSseq.similarity(before + readings[0] + after, window)
    window_text = f" {' '.join(window)} "
    costs = {}
    for index, reading in enumerate(readings):
        words = before + reading + after
        is_present = f" {' '.join(reading)} " in window_text
        if not index or is_present or LCSseq.similarity(words, window) > default_hits:
            costs[index] = Indel.distance(words, window), Levenshtein.distance(words, window)
    return readings[min(costs, key=costs.__getitem__)]


def _map_positions(words: list[str], other: list[str]) -> list[int]:
    """For each index of ``words``, and for its end, return the aligned index of ``other``."""
    positions = [
        min(opcode.dest_start + offset, opcode.dest_end)
        for opcode in Levenshtein.opcodes(words, other)
        for offset in range(opcode.src_end - opcode.src_start)
    ]
    return [*positions, len(other)]
