import json
import shutil
from itertools import accumulate, cycle, takewhile
from pathlib import Path

import numpy as np
import pytest
import soundfile
from hypothesis import given
from hypothesis import strategies as st

import dysarthric as dy
from dysarthric.cli import main
from dysarthric.commands import Commands, Ear, Listener, enroll
from dysarthric.commands.examples import Example
from dysarthric.commands.near_misses import PhraseVerifier
from dysarthric.commands.warping import find, warp

RATE = 16_000
WORDS = ["zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine"]
STORED = Path(__file__).parent / "formats" / "commands-1"


@pytest.fixture(scope="module")
def ear():
    return Ear(device="cpu")


@pytest.fixture(scope="module")
def digit(data):
    """Telephone-band recordings of one speaker."""
    return lambda number, take=7: dy.audio.read(data / f"digits/{number}_jackson_{take}.wav")


@pytest.fixture(scope="module")
def computer(data):
    return dy.audio.read(sorted((data / "wake_words/computer").iterdir())[0])


@pytest.fixture(scope="module")
def chatter(data):
    return dy.audio.read(data / "arctic/bdl/arctic_a0003.flac")


@pytest.fixture(scope="module")
def added_word_emissions(ear, chatter):
    """Of "for the twentieth time that"."""
    return ear.hear([dy.Signal(chatter.data[: round(1.42 * RATE)], RATE)])[0].emissions


def corpus_of(takes):
    return dy.Corpus(
        tuple(
            dy.Utterance(f"take-{n}", "someone", text, f"take-{n}", {"audio": lambda c=clip: c})
            for n, (text, clip) in enumerate(takes)
        )
    )


def stream(*parts):
    """Clips, and pauses in seconds, in a quiet room."""
    joined = np.concatenate(
        [
            getattr(p, "data", None) if isinstance(p, dy.Signal) else np.zeros(round(p * RATE))
            for p in parts
        ]
    )
    return dy.Signal(joined + 2e-4 * np.random.default_rng(0).standard_normal(len(joined)), RATE)


def events_of(commands, audio, sizes=(10**9,), **settings):
    listener, events = Listener(commands, **settings), []
    ends = takewhile(lambda end: end < len(audio), accumulate(cycle(sizes)))
    for chunk in np.split(audio.data, list(ends)):
        events += listener.feed(chunk)
    return events + listener.flush()


def said(events):
    return [(event.event, event.text) for event in events]


@pytest.fixture(scope="module")
def takes(digit):
    return [(WORDS[n], digit(n, take)) for n in (0, 2, 4, 7) for take in range(3)]


@pytest.fixture(scope="module")
def plain(ear, takes):
    return enroll(corpus_of(takes), model=ear)


@pytest.fixture(scope="module")
def woken(ear, takes, digit):
    lamp = [("lamp on", stream(digit(9, take), 1.0, digit(3, take))) for take in range(3)]
    return enroll(corpus_of(takes + lamp), wake="Computer!", model=ear)


@given(st.integers(1, 6), st.integers(1, 6), st.integers(0, 99))
def test_warping_finds_the_cheapest_of_all_paths(rows, columns, seed):
    rng = np.random.default_rng(seed)
    costs, a, b = (rng.random(n, np.float32) + 0.1 for n in ((rows, columns), rows, columns))

    def cheapest(i, j):
        if min(i, j) < 0:
            return 0 if i == j else np.inf
        steps = ((1, 1, a[i] + b[j]), (1, 0, a[i]), (0, 1, b[j]))
        return min(cheapest(i - di, j - dj) + weight * costs[i, j] for di, dj, weight in steps)

    expected = cheapest(rows - 1, columns - 1) / (a.sum() + b.sum())
    assert warp(costs, a, b) == pytest.approx(expected, rel=1e-4)


@given(st.integers(0, 9), st.integers(2, 9), st.integers(0, 9))
def test_a_pattern_is_found_wherever_it_lies(before, length, after):
    costs = np.ones((before + length + after, length), np.float32)
    costs[before : before + length] -= np.eye(length)
    weights = (np.ones(n, np.float32) for n in costs.shape)
    assert find(costs, *weights) == (0, before, before + length - 1)


def test_enrolled_words_are_heard_and_anything_else_is_not(plain, digit, computer, chatter, data):
    assert [t.text for t in plain.transcribe(map(digit, (0, 2, 4, 7)))] == list(plain.phrases)
    noise = dy.Signal(dy.audio.read(data / "noise/doing_the_dishes.flac").data[:RATE], RATE)
    others = [*map(digit, (1, 3, 5, 8)), computer, chatter, noise]
    others += [dy.Signal(np.zeros(length), RATE) for length in (0, 399, RATE)]
    assert not any(transcript.text for transcript in plain.transcribe(others))


def test_a_phrase_may_be_in_any_script_or_only_name_a_sound(ear, digit):
    names = {"開燈": 4, "long hum": 9}
    commands = enroll(
        corpus_of((t, digit(n, k)) for t, n in names.items() for k in range(3)), model=ear
    )
    assert [commands.transcribe(digit(n)).text for n in (4, 9, 2)] == [*names, ""]
    with pytest.raises(dy.DysarthricError, match=r"cannot write '開燈'; record it"):
        enroll(words=["開燈"], model=ear)


def test_commands_work_from_text_alone(ear, computer, chatter):
    commands = enroll(words=["Computer", "open the door"], model=ear)
    assert [t.text for t in commands.transcribe([computer, chatter])] == ["computer", ""]


def test_text_command_rejects_near_miss(ear, chatter):
    spoken = "for the twentieth time that evening the two men shook hands"
    assert enroll(words=[spoken], model=ear).transcribe(chatter).text == spoken
    transcript = enroll(words=[spoken.replace("two", "ten")], model=ear).transcribe(chatter)
    assert transcript.text == "" and transcript.alternatives[0].confidence < 0.5


def test_enrolled_command_rejects_added_word(ear, chatter, tmp_path):
    text = "for the twentieth time"  # The recording goes on with "that".
    phrase, near_miss = (dy.Signal(chatter.data[: round(s * RATE)], RATE) for s in (1.17, 1.42))
    example = dy.augmentation.change_tempo(phrase, 1.1)
    enroll(corpus_of([(text, example)]), model=ear).save(tmp_path)
    commands = Commands.load(tmp_path, model=ear)
    assert commands.matcher.log_odds(*ear.hear([near_miss]))[0] > 0
    assert [t.text for t in commands.transcribe([phrase, near_miss])] == [text, ""]
    events = events_of(commands, stream(0.5, near_miss, 3, phrase, 3))
    assert said(events) == [("command", text)]


@pytest.mark.parametrize(
    ("phrase", "hypotheses", "text_odds", "is_near_miss"),
    [
        ("for the twentieth time", ["for the twentieth time"], 9, True),
        ("for the twentieth time", ["for the twentieth time", "for the twentieth tie"], 9, True),
        ("for the twentieth time", [""], 9, True),  # Enrolled before hypotheses were stored.
        ("for the twentieth time", [""], -9, False),
        ("for the twentieth timer", ["for the twentieth time that"], 9, False),
        ("reminder", ["for the twentieth time"] * 2, -9, True),
        ("reminder", ["for the twentieth time", "fourth went time"], -9, False),
    ],
)
def test_verifier_trusts_text_only_as_far_as_examples_support_it(
    ear, added_word_emissions, phrase, hypotheses, text_odds, is_near_miss
):
    examples = [Example(phrase, [], text_odds, True, True, text) for text in hypotheses]
    log_odds = PhraseVerifier(ear).compute_log_odds(added_word_emissions, phrase, examples)
    assert (log_odds > 0) == is_near_miss


def test_a_command_may_pause_and_the_events_ignore_the_chunks(woken, computer, digit, chatter):
    audio = stream(digit(4), 3, chatter, 1, computer, 3, digit(9), 2, digit(3), 3, digit(4), 1)
    events = events_of(woken, audio)
    assert said(events) == [("wake", "computer"), ("command", "lamp on")]
    assert events_of(woken, audio, (1, 160, 4_801, 37)) == events


def test_it_wakes_with_no_pause_before_the_command_and_falls_asleep(woken, computer, digit):
    audio = stream(0.5, computer, digit(7), 1, computer, 4, digit(7))
    assert [e.event for e in events_of(woken, audio, wait_seconds=3)] == ["wake", "command", "wake"]


def test_a_repeated_wake_phrase_does_not_spoil_the_command(woken, computer, digit):
    events = events_of(woken, stream(0.5, computer, 0.5, computer, 1, digit(7), 1))
    assert said(events) == [("wake", "computer"), ("wake", "computer"), ("command", "seven")]


def test_words_at_both_ends_of_a_stream_are_heard_without_waiting(plain, digit):
    first, last = events_of(plain, stream(digit(4), 4, digit(0)))
    assert (first.text, last.text) == ("four", "zero")
    assert first.time < digit(4).duration + 0.5


def test_unclear_takes_of_a_wake_phrase_wake_it(ear, data):
    words = dy.load_corpus(data / "torgo").filter(lambda u: u.severity != "control")
    groups = [
        own for each in words.grouped("speaker").values() for own in each.grouped("text").values()
    ]
    *examples, test = (
        g[0] for g in max(groups, key=lambda g: len(g.grouped("take"))).grouped("take").values()
    )
    commands = enroll(corpus_of(("xq", u.load()) for u in examples), wake="xq", model=ear)
    assert len(examples) >= 3
    assert said(events_of(commands, test.load())) == [("wake", "xq")]


def test_a_string_of_keys_waits_for_its_end_and_gives_tones(ear, takes, digit):
    commands = enroll(corpus_of(takes), telephony=True, model=ear)
    audio = stream(0.5, digit(4), 1.5, digit(0), 2, digit(7), 4)
    listener, pressed = Listener(commands), []
    listener.on(None, lambda event: pressed.append(event.keys))
    (event,) = listener.feed(audio.data)
    assert (event.text, pressed) == ("four zero seven", ["407"])
    assert event.time - (audio.duration - 4) == pytest.approx(2.5, abs=0.3)
    assert commands.transcribe(audio).text == event.text


@pytest.fixture(scope="module")
def phone(ear, takes, digit):
    controls = [(text, digit(n, k)) for text, n in (("call", 9), ("redial", 3)) for k in range(3)]
    rules = ["<key> = zero | four | seven", "[call] <key>{2-9}"]
    return enroll(corpus_of(takes + controls), words=rules, wake="computer", model=ear)


@pytest.mark.parametrize(
    ("digits", "command"),
    [((9, 4, 0), "call four zero"), ((4, 0, 9), ""), ((4, 3), ""), ((3, 4), "redial")],
)
def test_a_wake_allows_one_command_and_never_half_of_one(phone, computer, digit, digits, command):
    audio = stream(0.5, computer, *(part for n in digits for part in (1, digit(n))), 3)
    events = events_of(phone, audio, (997,))
    assert [e.text for e in events] == ["computer", *filter(None, [command])]
    assert events == events_of(phone, audio)


def test_a_breathy_digit_is_not_dropped_from_a_number(ear, data):
    def lucas(number, take):
        return dy.audio.read(data / f"digits/{number}_lucas_{take}.wav")

    recordings = corpus_of((WORDS[n], lucas(n, k)) for n in (6, 7, 9) for k in (3, 4, 5))
    audio = stream(0.5, lucas(9, 2), 1, lucas(6, 2), 1, lucas(7, 2), 3)
    assert not dy.vad.has_pitch(lucas(6, 2).data)
    commands = enroll(recordings, words=["<digit>{3}"], model=ear)
    assert said(events_of(commands, audio)) == [("command", "nine six seven")]


def test_lost_audio_spoils_a_number(phone, computer, digit):
    listener = Listener(phone)
    listener.feed(stream(0.5, computer, 1, digit(4), 1).data)
    listener.discard()
    assert not listener.feed(stream(digit(0), 1, digit(7), 3).data)


def test_long_talk_does_not_swallow_the_next_command(plain, woken, computer, digit, chatter):
    talk = (0.5, chatter, 0.3, chatter)
    assert said(events_of(plain, stream(*talk, 1.5, digit(4), 1))) == [("command", "four")]
    audio = stream(0.5, computer, *talk, 0.5, computer, 1, digit(4), 1)
    assert [e.text for e in events_of(woken, audio)] == ["computer", "computer", "four"]


def test_a_list_may_hold_only_rules(ear, computer):
    assert not enroll(words=["dial <digit>{3}"], model=ear).transcribe(computer).text


def test_a_command_that_is_hard_to_undo_needs_a_yes(ear, digit):
    names = {"hang up": 7, "yes": 4, "no": 0}
    recordings = corpus_of((t, digit(n, k)) for t, n in names.items() for k in range(3))
    commands, hung_up = enroll(recordings, confirm=["Hang up"], model=ear), []
    listener = Listener(commands, wait_seconds=3)
    listener.on("hang up", hung_up.append)
    ask, yes, no = map(digit, names.values())
    events = listener.feed(stream(0.5, ask, 3, no, 3, ask, 7, ask, 2.8, yes, 3).data)
    kinds = ["confirm", "cancel", "confirm", "cancel", "confirm", "command"]
    assert said(events) == [(kind, "hang up") for kind in kinds] and hung_up == events[-1:]
    with pytest.raises(dy.DysarthricError, match="not one of"):
        listener.on("hang", print)


def test_enrolment_warns_of_alike_pairs_and_bad_takes(ear, plain, takes, digit):
    assert not plain.warnings
    faults = [
        *(("for", digit(4, take)) for take in (3, 4, 5)),
        ("two", digit(6)),
        ("zero", dy.Signal(np.clip(60 * digit(0).data, -1, 1), RATE)),
        ("seven", stream(2)),
    ]
    warnings = "\n".join(enroll(corpus_of(takes + faults), model=ear).warnings)
    assert warnings.count("too alike") == 1 and "'four' and 'for' sound too alike" in warnings
    for expected in ("take-15 is unlike", "take-16 is clipped", "steady noise: take-17"):
        assert expected in warnings


def test_only_the_nearest_phrases_of_a_long_list_are_compared(ear, plain, digit):
    (heard,) = ear.hear([digit(4, 5)])
    every = plain.matcher.examples.distances(heard.sound())
    few = plain.matcher.examples.distances(heard.sound(), rivals=2)
    compared = [text for text in every if few[text] == every[text]]
    assert len(compared) == 2 and "four" in compared
    assert all(few[text] == [1] for text in every if text not in compared)


def test_a_saved_profile_decides_the_same_and_knows_its_model(ear, woken, digit, tmp_path):
    woken.save(tmp_path)
    assert Commands.load(tmp_path, model=ear).transcribe(digit(2)) == woken.transcribe(digit(2))
    record = json.loads((tmp_path / "commands.json").read_text())
    (tmp_path / "commands.json").write_text(json.dumps(record | {"model_digest": "other"}))
    with pytest.raises(dy.FileError, match="other weights"):
        Commands.load(tmp_path, model=ear)
    (tmp_path / "examples.safetensors").write_bytes(b"cut")
    with pytest.raises(dy.FileError, match="damaged command profile"):
        Commands.load(tmp_path, model=ear)


def test_the_first_stored_format_still_opens(ear):
    clip = dy.datasets.demo.load().where(speaker="synthetic-blur-1", text="Breakfast.")[0]
    assert Commands.load(STORED, model=ear).transcribe(clip).text == "first sound"


def test_the_commands_enrol_recognise_and_listen(data, digit, tmp_path, capsys):
    for take in range(3):
        shutil.copy(data / f"digits/7_jackson_{take}.wav", tmp_path / f"{take}.wav")
        (tmp_path / f"{take}.txt").write_text("7")
    out, heard = str(tmp_path / "profile"), str(tmp_path / "heard.flac")
    assert main(["commands", "enroll", str(tmp_path), "--out", out, "--device", "cpu"]) == 0
    assert capsys.readouterr().out == "seven\t3\n"
    files = [str(data / f"digits/{number}_jackson_7.wav") for number in (7, 2)]
    assert main(["commands", "recognize", out, *files]) == 0
    assert capsys.readouterr().out == f"{files[0]}\tseven\n{files[1]}\t\n"
    soundfile.write(heard, stream(1, digit(7), 1).data, RATE)
    assert main(["commands", "listen", out, heard, "--tones", out]) == 0
    event = json.loads(capsys.readouterr().out)
    assert [event[key] for key in ("event", "text", "keys")] == ["command", "seven", "7"]
    assert Path(event["tones"]).read_bytes() == dy.audio.encode_wav(dy.commands.dtmf("7"))
