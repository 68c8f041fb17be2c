"""Joint decoding with the default CTC model and whisper-tiny."""

import jiwer
import numpy as np
import pytest

import dysarthric as dy
from dysarthric import decoding
from dysarthric.decoding.lexicon import Lexicon
from dysarthric.decoding.likelihood import log_likelihoods
from dysarthric.decoding.prefix import PrefixScorer
from dysarthric.recognition import CTCRecognizer
from dysarthric.recognition.joint import JointRecognizer
from dysarthric.recognition.joint_search import propose, rescore
from dysarthric.recognition.whisper import WhisperRecognizer

RATE = 16_000
KETTLE = "please fill the kettle for me"


@pytest.fixture(scope="module")
def joint(fast, tiny_whisper):
    return JointRecognizer(fast, tiny_whisper)


@pytest.fixture(scope="module")
def joined(fast, tiny_whisper):
    """The same models with another decoder on the CTC side."""
    return lambda decoder: JointRecognizer(CTCRecognizer(fast.model, decoder), tiny_whisper)


def test_it_beats_whisper_alone_on_dysarthric_words(joint, data, torgo_reference):
    rows = [r for r in torgo_reference if "C" not in r["speaker"] and " " not in r["text"]]
    rows = [row for row in rows if int(row["fold"]) < 2][::24]
    paths, prompts = [data / row["audio"] for row in rows], [row["text"] for row in rows]
    together, alone = (
        jiwer.wer(prompts, [transcript.text for transcript in recognizer.transcribe(paths)])
        for recognizer in (joint, WhisperRecognizer(joint.whisper))
    )
    assert together < alone


def test_clear_speech_gets_times_alternatives_and_confidence(joint, spoken):
    transcript = joint.transcribe(spoken["kettle"])
    assert transcript.text == transcript.alternatives[0].text == KETTLE
    shares = [alternative.confidence for alternative in transcript.alternatives]
    assert shares == sorted(shares, reverse=True)
    assert 0.5 < sum(shares) <= 1
    assert shares[0] <= transcript.confidence <= 1
    by_ctc = joint.ctc.transcribe(spoken["kettle"]).words
    assert [(w.start, w.end) for w in transcript.words] == [(w.start, w.end) for w in by_ctc]


def test_nothing_is_invented(joint, spoken, no_speech, vowel):
    assert joint.transcribe(no_speech) == [dy.Transcript("")] * len(no_speech)
    assert len(joint.transcribe(vowel).text) < 12
    padded = dy.Signal(np.pad(spoken["breakfast"].data, (0, 5 * RATE)), RATE)
    assert joint.transcribe(padded).text == "breakfast"


def test_repetitions_survive(joint, data):
    word = dy.audio.read(next((data / "digits").rglob("9_lucas_2.*")), RATE).data
    assert joint.transcribe(dy.Signal(np.tile(word, 5), RATE)).text.split() == ["nine"] * 5


def test_recorded_noise_gives_no_text(joint, data):
    samples = dy.audio.read(data / "noise" / "exercise_bike.flac").data
    assert joint.transcribe(dy.Signal(samples[: 10 * RATE], RATE)) == dy.Transcript("")


def test_a_long_recording_gives_every_word_once(joint, data):
    corpus = dy.load_corpus(data / "LibriSpeech")[:50:10]
    audio = dy.Signal(np.concatenate([utterance.load().data for utterance in corpus]), RATE)
    transcript = joint.transcribe(audio)
    assert audio.duration > 30
    errors = jiwer.process_words(" ".join(u.text.lower() for u in corpus), transcript.text)
    assert errors.wer < 0.1
    assert errors.deletions + errors.insertions <= 3
    assert np.all(np.diff([word.start for word in transcript.words]) > 0)
    assert transcript.words[-1].end > audio.duration - 1


def test_a_boosted_spelling_wins_over_whispers(fast, joined, spoken):
    boosted = joined(decoding.beam_decoder(Lexicon(fast.model.vocabulary), boost=["Pillo"]))
    heard = boosted.transcribe([spoken["pillow"], spoken["glasses"]])
    assert heard[0].text == "pillo"
    assert heard[1].text == "my glasses are on the kitchen shelf"
    assert boosted.supplied_text == {"boosted words": ["pillo"]}


def test_a_greedy_ctc_side_works_too(joined, spoken):
    assert joined(decoding.greedy).transcribe(spoken["kettle"]).text == KETTLE


def test_a_closed_vocabulary_allows_nothing_else(fast, joined, spoken, no_speech):
    lexicon, entries = Lexicon(fast.model.vocabulary), ["breakfast", "blanket", "fill the kettle"]
    closed = joined(decoding.GrammarDecoder(entries, lexicon))
    heard = closed.transcribe([spoken["breakfast"], spoken["glasses"], *no_speech])
    assert [transcript.text for transcript in heard] == ["breakfast"] + [""] * (len(heard) - 1)
    assert {alternative.text for alternative in heard[0].alternatives} <= set(entries)
    strict = joined(decoding.GrammarDecoder(entries, lexicon, min_confidence=1.0))
    assert strict.transcribe(spoken["breakfast"]).text == ""


def test_a_closed_vocabulary_rejects_a_near_miss(fast, joined, spoken):
    entries = ["my glasses are on the bedroom shelf", "blanket"]
    closed = joined(decoding.GrammarDecoder(entries, Lexicon(fast.model.vocabulary)))
    assert closed.transcribe(spoken["glasses"]).text == ""


def test_the_search_and_the_rescoring_agree(fast, tiny_whisper, spoken):
    lexicon, hearing = Lexicon(fast.model.vocabulary), tiny_whisper.hear(spoken["kettle"].data)
    frames = lexicon.frames(fast.emissions([spoken["kettle"]])[0])
    found = propose(
        hearing, PrefixScorer(frames, lexicon), weight=0.3, steering=0.1, width=4, limit=20
    )
    texts = list(found)
    totals = np.array(list(found.values())) + 0.3 * log_likelihoods(frames, lexicon, texts)
    assert texts[0] == KETTLE
    assert np.all(np.diff(totals) < 1e-6)
    scores = rescore(hearing, [KETTLE, "", "word " * 500 + "word"])
    assert scores[0] == pytest.approx(found[KETTLE], abs=0.5)
    assert scores[1] < scores[0]
    assert scores[2] == -np.inf


def test_ctc_steers_whispers_search(fast, tiny_whisper, spoken):
    """Given another recording's frames, a heavy CTC weight pulls Whisper off what it hears."""
    lexicon, hearing = Lexicon(fast.model.vocabulary), tiny_whisper.hear(spoken["pillow"].data)
    ctc = PrefixScorer(lexicon.frames(fast.emissions([spoken["breakfast"]])[0]), lexicon)
    free, steered = (
        next(iter(propose(hearing, ctc, weight=weight, steering=weight, width=8, limit=8)))
        for weight in (1e-6, 3.0)
    )
    assert free == "pillow"
    assert jiwer.cer("breakfast", steered) < jiwer.cer("breakfast", free)
