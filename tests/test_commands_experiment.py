import json
from dataclasses import replace

import numpy as np
import pytest
from scipy.stats import poisson

import dysarthric as dy
from dysarthric import cli
from dysarthric.augmentation import add_noise
from dysarthric.commands.wake import WAKE_ODDS
from dysarthric.corpus import Corpus, Utterance
from dysarthric.errors import DysarthricError
from dysarthric.experiments import command_trials
from dysarthric.experiments.command_bench import Bench
from dysarthric.experiments.command_scores import Accuracy, Decision, WakeScores
from dysarthric.experiments.command_trials import Trial
from dysarthric.signal import Signal


@pytest.fixture(scope="module")
def ear():
    return dy.commands.Ear(device="cpu")


@pytest.fixture
def manifest(data, tmp_path):
    """Three takes each of two digits, and one of a third."""
    takes = [(digit, take) for digit in (6, 7) for take in range(3)] + [(2, 0)]
    rows = [f"{data.resolve()}/digits/{d}_jackson_{take}.wav,{d},jackson" for d, take in takes]
    path = tmp_path / "digits.csv"
    path.write_text("\n".join(["audio,text,speaker", *rows]))
    return path


def labelled(text, take, microphone="near"):
    return Utterance(f"{text}{take}{microphone}", "a", text, f"{text}{take}", {"audio": None})


@pytest.mark.parametrize("padding", [0, 80_000])
def test_noise_is_set_against_the_speech_and_not_its_pauses(padding):
    rng = np.random.default_rng(0)
    tone = 0.2 * np.sin(np.arange(16_000) * 0.3)
    clip, noise = Signal(np.pad(tone, padding), 16_000), Signal(rng.normal(size=3_000), 8_000)
    added = add_noise(clip, noise, 10, rng).data - clip.data
    assert 10 * np.log10(tone.var() / added.var()) == pytest.approx(10, abs=0.1)
    with pytest.raises(DysarthricError, match="silent"):
        add_noise(clip, Signal(np.zeros(99), 8_000), 10, rng)


def test_no_take_is_both_an_example_and_a_test():
    lamp = [labelled("Lamp!", take, side) for take in range(3) for side in ("near", "far")]
    takes = command_trials.takes_of(Corpus((*lamp, labelled("kettle", 0))))
    assert command_trials.most_examples(takes) == 2
    (trial,) = command_trials.draw(takes, 2)
    assert trial.phrases == ["lamp"]
    assert [u.take for u in trial.examples] == ["Lamp!0", "Lamp!1"]
    assert [u.take for u in trial.tests] == ["Lamp!2", "kettle0"]
    assert not list(command_trials.halves(trial))
    (everything,) = command_trials.draw(takes, 0)
    halves = [(h.phrases, {u.text for u in h.tests}) for h in command_trials.halves(everything)]
    assert halves == [(["lamp"], {"kettle"}), (["kettle"], {"lamp"})]


def test_the_background_loses_the_phrase_as_whole_words():
    background = Corpus(tuple(labelled(text, 0) for text in ("the lamp is on", "a clamp", "")))
    kept = command_trials.unrelated(background, [Trial(["lamp"], [], [])])
    assert [u.text for u in kept] == ["a clamp", ""]


def test_a_rejection_is_not_right_and_is_counted_apart():
    cases = [("lamp", True)] * 9 + [("fan", True), ("", True), ("", True), ("", False)]
    found = Accuracy.of([Decision(str(n), "a", "", "lamp", *case) for n, case in enumerate(cases)])
    assert (found.right.rate, found.wrong, found.rejected) == (0.75, 1, 2)
    assert found.right.interval.low < 0.75 < found.right.interval.high
    assert (found.unenrolled_rejected.count, found.unenrolled_rejected.total) == (1, 1)


@pytest.mark.parametrize("false_wakes", [0, 1, 7])
def test_the_upper_bound_is_poissons(false_wakes):
    point = WakeScores([-np.inf, 1], [1] * false_wakes + [0.5], seconds=7_200).at(1)
    assert (point.missed, point.per_hour) == (1, false_wakes / 2)
    assert poisson.cdf(false_wakes, 2 * point.upper_bound) == pytest.approx(0.05)


def test_false_wakes_are_those_of_a_plain_listener(ear, manifest):
    takes, bench = command_trials.takes_of(dy.load_corpus(manifest)), Bench(ear)
    (trial,) = command_trials.draw_wake(takes, "seven", 2)
    profile = bench.enroll(trial, as_wake=True)
    listener = dy.commands.Listener(dy.commands.Commands(profile.profile, ear))
    # This background holds the phrase's own examples, so that there is something to count.
    stream = np.concatenate([bench.stage.in_turn(take.load()).data for take in takes[2:]])
    events = listener.feed(stream) + listener.flush()
    first, second = bench.false_wakes([profile, profile], takes[2:])
    assert first == second
    assert first.at(WAKE_ODDS).false_wakes == len(events) > 0


def test_a_take_that_was_learned_is_set_apart(ear, manifest):
    takes, bench = command_trials.takes_of(dy.load_corpus(manifest)), Bench(ear)
    other_microphone = replace(takes[0], id="far", streams=takes[2].streams)
    decisions = bench.decide(Trial(["six"], [takes[0]], [other_microphone, takes[1]]))
    assert [each.id for each in decisions] == [takes[1].id]
    assert len(bench.skipped) == 1


def test_the_command_writes_its_results(data, manifest, tmp_path, capsys):
    background = tmp_path / "room"
    background.mkdir()
    (background / "talk.wav").write_bytes((data / "digits/9_jackson_0.wav").read_bytes())
    arguments = ["experiment", "commands", manifest, "--out", tmp_path / "out", "--device", "cpu"]
    arguments += ["--wake", "7", "--background", background]
    arguments += ["--noise", data / "noise/exercise_bike.flac", "--snr", "30"]
    assert cli.main(list(map(str, arguments))) == 0
    results = json.loads((tmp_path / "out/results.json").read_text())
    decisions = results["decisions"]
    assert [each["text"] for each in decisions] == ["six", "seven", "two"]
    assert results["overall"]["right"]["count"] == sum(d["heard"] == d["text"] for d in decisions)
    assert results["overall"]["right"]["count"] > 0
    assert results["overall"]["unenrolled_rejected"]["total"] == 1
    assert results["latency"]["after the end of speech"]["median"] > 0
    point = results["wake"]["seven"]["sweep"][0]
    assert point["hours"] * 3600 == pytest.approx(dy.audio.read(background / "talk.wav").duration)
    assert "(default)" in capsys.readouterr().out
    assert "<svg" in (tmp_path / "out/report.html").read_text()


def test_fixed_trials_take_their_texts_from_the_corpus(manifest, tmp_path):
    corpus, table = dy.load_corpus(manifest), tmp_path / "trials.csv"
    for name, take in zip("abc", corpus[2:5], strict=True):
        (tmp_path / f"{name}.wav").symlink_to(take.path)
    table.write_text("audio,examples\nc.wav,a.wav b.wav\n")
    (trial,) = command_trials.read_trials(table, corpus)
    assert (trial.phrases, trial.tests[0].text) == (["six", "seven"], "seven")
    table.write_text("audio,examples\nc.wav,gone.wav\n")
    with pytest.raises(DysarthricError, match="line 2: 'gone"):
        command_trials.read_trials(table, corpus)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"examples": 6}, "from 0 to 5"),
        ({"examples": 1, "trials": "trials.csv"}, "its own examples"),
        ({"wake": "lamp"}, "need each other"),
        ({"snr_db": 5}, "needs --noise"),
    ],
)
def test_bad_options_are_refused_before_the_model_loads(options, message, tmp_path):
    with pytest.raises(DysarthricError, match=message):
        dy.experiments.commands(Corpus(()), out=tmp_path, model=tmp_path / "none", **options)


def test_an_interrupted_experiment_reuses_its_finished_steps(manifest, tmp_path, monkeypatch):
    corpus, output_directory = dy.load_corpus(manifest), tmp_path / "out"
    options = {"out": output_directory, "examples": 2, "wake": "seven", "background": corpus[-1:]}
    expected = []

    def interrupt(bench, trials):
        expected.extend(decision for trial in trials for decision in bench.decide(trial))
        raise KeyboardInterrupt

    monkeypatch.setattr(Bench, "delays", interrupt)
    with pytest.raises(KeyboardInterrupt):
        dy.experiments.commands(corpus, **options)
    monkeypatch.setattr(Bench, "delays", lambda *_: [])
    for step in ("decide", "wakes", "false_wakes"):
        monkeypatch.delattr(Bench, step)
    with pytest.raises(AttributeError, match="wakes"):
        dy.experiments.commands(corpus, **{**options, "examples": 1})
    progress = []
    result = dy.experiments.commands(corpus, **options, progress=lambda *n: progress.append(n))
    assert list(result.decisions) == expected
    assert progress[-1][0] == progress[-1][1]
    assert {path.name for path in output_directory.iterdir()} == {"report.html", "results.json"}
