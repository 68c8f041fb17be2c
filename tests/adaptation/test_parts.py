"""Adapters, stored changes, sampling, the adversary and learned pronunciations."""

from collections import Counter
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import dysarthric as dy
from dysarthric.adaptation import pronunciations
from dysarthric.adaptation.adversary import Adversary
from dysarthric.adaptation.examples import Example
from dysarthric.adaptation.learners import perturbation
from dysarthric.adaptation.sampling import plan_epoch
from dysarthric.emissions import Vocabulary
from dysarthric.models import changes, hardware
from dysarthric.models.adapters import Arithmetic, LowRank, UnitGains

LETTERS = Vocabulary(("", " ", *"abcdefghijklmnopqrstuvwxyz'"), 0)


def distance(ours, expected):
    return ((ours - expected).norm() / expected.norm()).item()


def examples(speakers, seconds):
    return [
        Example(dy.Utterance(str(at), speaker, "a", str(at), {}), (1,), round(100 * length), 1.0)
        for at, (speaker, length) in enumerate(zip(speakers, seconds, strict=True))
    ]


def plan(data, processes=1, members=1, **choices):
    learner = SimpleNamespace(
        recipe=dy.Recipe(**choices), sample_rate=100, least_seconds=0, members=members
    )
    return plan_epoch(data, learner, np.random.default_rng(0), processes)


@pytest.mark.parametrize("int8", [False, True])
@pytest.mark.parametrize("make", [lambda *a: LowRank(*a, 4, 3), UnitGains])
def test_an_adapter_acts_as_its_merged_weights_do(make, int8):
    if int8 and hardware.fastest_precision(torch.device("cpu")) != "int8":
        pytest.skip("no int8 on this processor")
    torch.manual_seed(0)
    layer = torch.nn.Linear(256, 512).requires_grad_(False)
    adapter = make(layer, Arithmetic(torch.float32, int8))
    assert adapter.weight.equal(layer.weight)
    trained = [p for p in adapter.parameters() if p.requires_grad]
    for parameter in trained:
        parameter.data += 0.1 * torch.randn_like(parameter)
    inputs, direction = torch.randn(2, 9, 256, requires_grad=True), torch.randn(2, 9, 512)
    outputs = adapter(inputs), torch.nn.functional.linear(inputs, adapter.weight, layer.bias)
    ours, expected = ([y, *torch.autograd.grad(y, [inputs, *trained], direction)] for y in outputs)
    assert max(map(distance, ours, expected)) < (0.03 if int8 else 1e-5)


@given(st.integers(1, 40), st.integers(1, 40), st.integers(1, 6))
def test_lora_and_lhuc_survive_as_changes(rows, columns, rank):
    torch.manual_seed(rows)
    base = {name: torch.randn(rows, columns) for name in ("lora", "lhuc", "same")}
    base["bias"] = torch.randn(rows)
    tuned = base | {
        "lora": base["lora"] + 0.1 * torch.randn(rows, rank) @ torch.randn(rank, columns),
        "lhuc": base["lhuc"] * torch.rand(columns) * 2,
        "bias": base["bias"] + 1,
    }
    stored = changes.between(base, tuned)
    assert not any(key.startswith("same") for key in stored)
    restored = changes.apply(base, stored)
    for name in ("lora", "lhuc", "bias"):
        assert distance(restored[name] - base[name], tuned[name] - base[name]) < 3e-3


def test_large_changes_keep_their_strongest_directions(monkeypatch):
    monkeypatch.setattr(changes, "MOST_BYTES", 10_000)
    torch.manual_seed(0)
    base = {name: torch.randn(100, 100) for name in "ab"}
    strong = torch.randn(100, 5) @ torch.randn(5, 100)
    stored = changes.between(
        base, {n: w + strong + 0.1 * torch.randn(100, 100) for n, w in base.items()}
    )
    assert 9_000 < sum(tensor.nbytes for tensor in stored.values()) <= 10_000
    assert distance(changes.apply(base, stored)["a"] - base["a"], strong) < 0.04


@given(st.lists(st.tuples(st.sampled_from("xyz"), st.floats(0.1, 30)), min_size=1), st.booleans())
def test_an_epoch_holds_every_recording_once(recordings, reptile):
    batches = plan(examples(*zip(*recordings, strict=True)), reptile=reptile)
    assert sorted(at for batch in batches for at in batch.examples) == list(range(len(recordings)))


@given(st.lists(st.sampled_from("xyz"), min_size=1, max_size=80), st.integers(1, 3))
def test_a_reptile_turn_has_one_speaker_and_ends_with_a_step(speakers, processes):
    batches = plan(examples(speakers, [3] * len(speakers)), processes, reptile=True)
    assert len(batches) % processes == 0
    turn = set()
    for first in range(0, len(batches), processes):
        turn |= {speakers[at] for b in batches[first : first + processes] for at in b.examples}
        assert len(turn) == 1
        turn = set() if batches[first].ends_speaker else turn
    assert not turn


@given(st.integers(1, 40), st.integers(2, 4), st.integers(1, 3))
def test_each_member_gets_every_recording_in_steps_of_its_own(count, members, processes):
    batches = plan(examples("x" * count, range(1, count + 1)), processes, members)
    steps = [batches[first : first + processes] for first in range(0, len(batches), processes)]
    assert all(len({batch.member for batch in step}) == 1 for step in steps)
    drawn = {(batch.member, at) for batch in batches for at in batch.examples}
    assert len(drawn) == members * count


def test_rebalancing_draws_speakers_equally():
    speakers = "x" * 900 + "y" * 100
    batches = plan(examples(speakers, [1] * 1000), rebalance=True, batch_size=8)
    assert {len(batch.examples) for batch in batches} == {8}
    drawn = Counter(speakers[at] for batch in batches for at in batch.examples)
    assert drawn["y"] == pytest.approx(500, abs=50)


@given(st.lists(st.integers(1, 400), min_size=1, max_size=6))
def test_stretching_keeps_each_clip_in_order_and_long_enough(lengths):
    frames = np.array(lengths)
    rows = torch.arange(frames.sum())[:, None]
    stretched, new = perturbation.stretched(rows, frames, frames // 2 + 1, np.random.default_rng(0))
    assert (new > frames // 2).all()
    for clip, own in zip(stretched.split(new.tolist()), rows.split(lengths), strict=True):
        assert own[0] <= clip[0] <= clip[-1] <= own[-1]
        assert (clip.diff(dim=0) >= 0).all()


def test_masks_scale_with_short_clips():
    kept = perturbation.masked(torch.ones(7000, 96), np.full(1000, 7), np.random.default_rng(0))
    assert 0.75 < kept.mean() < 0.95


def test_the_adversary_reverses_its_gradient():
    adversary = Adversary([e.utterance for e in examples("xy", [1, 1])], 8, weight=0.5)
    summaries = torch.randn(2, 8, requires_grad=True)
    plain = torch.nn.functional.cross_entropy(adversary.classify(summaries), torch.tensor([0, 1]))
    wanted = [summaries, adversary.classify[1].weight]
    ours = torch.autograd.grad(adversary(summaries, [0, 1], done=1.0), wanted)
    expected = torch.autograd.grad(plain, wanted)
    assert distance(ours[0], -0.5 * expected[0]) < 1e-3
    assert distance(ours[1], expected[1]) < 1e-5


def test_a_learned_habit_carries_over_to_other_words():
    lexicon = dy.decoding.build_lexicon(LETTERS, "en")
    pairs = [("kettle", "tettle"), ("kind", "tind"), ("make", "mate"), ("pillow", "pillo")]
    learned = pronunciations.learn(pairs, ["kettle"], lexicon, "en")
    assert learned["kettle"] == [tuple("tettle")]
    assert "window" not in learned  # One dropped w is no habit.
    assert "kill" not in learned  # Its variant is another word.

    path = [LETTERS.tokens.index(letter) for letter in "titchen"]
    log_probs = np.where(np.eye(len(LETTERS.tokens))[path], 0, -30).astype(np.float32)
    heard = dy.Emissions(log_probs, LETTERS, np.arange(len(path)) * 0.02, 0.02)
    assert dy.decoding.beam_decoder(lexicon.with_variants(learned))(heard).text == "kitchen"
    assert dy.decoding.beam_decoder(lexicon)(heard).text != "kitchen"
