"""Planning an epoch: which recordings go into which batch."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from dysarthric.adaptation.examples import Example
from dysarthric.adaptation.learners import Learner

# Few recordings need many small steps, and many can afford batches that fill a GPU.
_STEPS_AN_EPOCH = 300
_BATCH_SECONDS = (6.0, 64.0)
_STEPS_A_SPEAKER = 5


class Batch(NamedTuple):
    """One process's share of a step.

    Attributes:
        examples: Their places in the training set.
        member: Which set of adapters it trains.
        ends_speaker: Under Reptile, whether this step ends one speaker's turn.
    """

    examples: list[int]
    member: int = 0
    ends_speaker: bool = False


def plan_epoch(
    examples: Sequence[Example], learner: Learner, rng: np.random.Generator, processes: int
) -> list[Batch]:
    """One pass for each member, each in an order of its own. The members take turns."""
    passes = [_pass(examples, learner, rng, processes) for _ in range(learner.members)]
    if len(passes) == 1:
        return passes[0]
    batches = []
    for first in range(0, max(map(len, passes)), processes):
        for member, own in enumerate(passes):
            step = [own[at % len(own)] for at in range(first, first + processes)]
            batches += [batch._replace(member=member) for batch in step if first < len(own)]
    return batches


def _pass(
    examples: Sequence[Example], learner: Learner, rng: np.random.Generator, processes: int
) -> list[Batch]:
    recipe, rate = learner.recipe, learner.sample_rate
    speakers = np.array([example.utterance.speaker for example in examples])
    sizes = np.array([max(example.samples / rate, learner.least_seconds) for example in examples])
    budget = float(np.clip(sizes.sum() / _STEPS_AN_EPOCH, *_BATCH_SECONDS))
    if recipe.batch_size:
        sizes, budget = np.ones_like(sizes), recipe.batch_size
    order = rng.permutation(len(examples))
    if recipe.rebalance:
        counts = Counter(speakers.tolist())
        chances = np.array([1 / counts[speaker] / len(counts) for speaker in speakers])
        order = rng.choice(len(examples), len(examples), p=chances)
    if not recipe.reptile:
        return [Batch(group) for group in _filled(order.tolist(), sizes.tolist(), budget)]

    turns, longest = [], _STEPS_A_SPEAKER * processes
    for speaker in np.unique(speakers[order]):
        groups = _filled(order[speakers[order] == speaker].tolist(), sizes.tolist(), budget)
        groups += [groups[at % len(groups)] for at in range(-len(groups) % processes)]
        turns += [groups[start : start + longest] for start in range(0, len(groups), longest)]
    return [
        Batch(group, ends_speaker=at >= len(turns[turn]) - processes)
        for turn in rng.permutation(len(turns))
        for at, group in enumerate(turns[turn])
    ]


def _filled(order: list[int], sizes: list[float], budget: float) -> list[list[int]]:
    """Consecutive groups whose sizes add up to about the budget."""
    groups: list[list[int]] = []
    room = 0.0
    for index in order:
        if not groups or room < sizes[index] / 2:
            groups.append([])
            room = budget
        groups[-1].append(index)
        room -= sizes[index]
    return groups
