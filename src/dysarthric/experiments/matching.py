"""Finding the takes that several systems share."""

import re
from collections import Counter
from collections.abc import Callable, Hashable, Mapping, Sequence
from operator import attrgetter

from dysarthric.errors import DysarthricError
from dysarthric.experiments.evaluation import Evaluation
from dysarthric.experiments.hypotheses import Hypothesis, is_same_reference

# The same recording is the best match; then the same take; then an id alone, for bare tables.
_KEYS: Sequence[Callable[[Hypothesis], Hashable]] = (
    attrgetter("speaker", "id", "microphone"),
    attrgetter("speaker", "take"),
    attrgetter("id"),
)
_ID_DIGEST = re.compile(r"-[0-9a-f]{12}(?=-|$)")


def shared_rows(systems: Mapping[str, Evaluation]) -> dict[str, list[int]]:
    """For each system, the positions of the rows that every system has, in matching order."""
    (first_name, first), *_ = systems.items()
    shared: dict[str, list[int]] = {first_name: []}
    for key in _KEYS:
        # In reverse, so that the first row with a key is the one kept.
        indexes = [
            {key(row): at for at, row in reversed(list(enumerate(system.rows)))}
            for system in systems.values()
        ]
        common = [each for each in indexes[0] if all(each in index for index in indexes)]
        if len(common) > len(shared[first_name]):
            common.sort(key=indexes[0].__getitem__)
            shared = {
                n: [i[each] for each in common] for n, i in zip(systems, indexes, strict=True)
            }
        if len(common) == min(len(system.rows) for system in systems.values()):
            break
    if not shared[first_name]:
        shared = _match_without_digests(systems)
    if not shared[first_name]:
        raise DysarthricError(f"{' and '.join(systems)} have no take or id in common")

    for name, system in systems.items():
        for ours, theirs in zip(shared[first_name], shared[name], strict=True):
            row, other = first.rows[ours], system.rows[theirs].reference
            if row.reference != other and not is_same_reference(row.reference, other):
                raise DysarthricError(
                    f"the references differ: {row.id!r} is {row.reference[:60]!r} in {first_name} "
                    f"but {other[:60]!r} in {name}"
                )
    return shared


def _match_without_digests(systems: Mapping[str, Evaluation]) -> dict[str, list[int]]:
    """Match stored rows whose default ids hold a digest of a path that has since changed.

    Rows that share a file name, a speaker and a reference are told apart by their directory.
    """
    keys = {
        name: [
            (row.speaker.casefold(), _ID_DIGEST.sub("", row.id), row.microphone, row.reference)
            for row in system.rows
        ]
        for name, system in systems.items()
    }
    repeated = {key for own in keys.values() for key, n in Counter(own).items() if n > 1}
    indexes = {}
    for name, system in systems.items():
        qualified = [
            (key, re.split(r"[\\/]", row.audio)[-2:][0] if key in repeated else "")
            for key, row in zip(keys[name], system.rows, strict=True)
        ]
        counts = Counter(qualified)
        indexes[name] = {key: index for index, key in enumerate(qualified) if counts[key] == 1}
    first, *others = indexes.values()
    common = [key for key in first if all(key in index for index in others)]
    return {name: [index[key] for key in common] for name, index in indexes.items()}
