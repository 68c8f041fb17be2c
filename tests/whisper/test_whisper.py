import json
import shutil

import jiwer
import numpy as np
import pytest
import torch
import transformers
from hypothesis import given
from hypothesis import strategies as st

import dysarthric as dy
from dysarthric.models import whisper
from dysarthric.models.checkpoint import Checkpoint
from dysarthric.models.whisper.greedy import before_loop
from dysarthric.models.whisper.spectrogram import log_mel
from dysarthric.models.whisper.timing import token_starts
from dysarthric.recognition.whisper import WhisperRecognizer, pieces, truncate_loop
from dysarthric.text import normalize

TINY = "openai/whisper-tiny"
RATE = 16_000


@pytest.fixture(scope="module")
def tiny(tiny_whisper):
    return WhisperRecognizer(tiny_whisper)


@pytest.fixture(scope="module")
def random_model(tmp_path_factory):
    """Shaped like a distilled large-v3: 128 bands, and fewer layers in the decoder."""
    folder, source = tmp_path_factory.mktemp("whisper"), Checkpoint.find(TINY).folder
    torch.manual_seed(0)
    config = transformers.WhisperConfig(
        **{"d_model": 32, "num_mel_bins": 128, "max_source_positions": 100, "init_std": 0.3},
        **{"encoder_layers": 3, "encoder_attention_heads": 4, "encoder_ffn_dim": 48},
        **{"decoder_layers": 2, "decoder_attention_heads": 2, "decoder_ffn_dim": 40},
        begin_suppress_tokens=None,
    )
    model = transformers.WhisperForConditionalGeneration(config).eval()
    for name, weights in model.named_parameters():
        if "bias" in name or "norm" in name:
            weights.data += 0.2 * torch.randn_like(weights)
    model.save_pretrained(folder)
    shutil.copy(source / "tokenizer.json", folder)
    return folder, model


def noise(seconds, level=0.002):
    return np.random.default_rng(0).normal(0, level, round(seconds * RATE)).astype(np.float32)


@pytest.mark.parametrize("bands", [80, 128])
@pytest.mark.parametrize("samples", [1, 400, 20_011, 479_700, 480_000])
def test_the_spectrogram_matches_transformers(bands, samples):
    audio = noise(30, 0.1)[:samples]
    extractor = transformers.WhisperFeatureExtractor(feature_size=bands)
    expected = extractor(audio, sampling_rate=RATE).input_features[0]
    np.testing.assert_allclose(log_mel(audio, bands, 3000).T, expected, atol=1e-4)


def test_every_branch_of_a_tree_matches_transformers(random_model):
    folder, reference = random_model
    model, audio = whisper.load(folder, exact=True, device="cpu"), noise(1.5, 0.1)
    hearing, end = model.hear(audio), model.alphabet.end
    long = tuple(range(1000, 1150))
    # The later calls add to the tree, and outgrow its first allocation.
    for sequences in ([(), (5, 6), (5, 7, 8)], [(5, 6, 9), long, (7,)], [(*long[:140], 3)]):
        scores = hearing.log_probs(sequences, [end])
        for tokens, ours, steps in zip(
            sequences, hearing.following(sequences), scores, strict=True
        ):
            with torch.no_grad():
                logits = reference(
                    log_mel(audio, 128, 200).T[None],
                    decoder_input_ids=torch.tensor([model.alphabet.prompt + tokens]),
                ).logits[0, len(model.alphabet.prompt) - 1 :, : end + 1]
            expected = logits.log_softmax(-1).numpy()
            np.testing.assert_allclose(ours, expected[-1], atol=2e-3)
            np.testing.assert_allclose(
                steps, expected[range(len(steps)), [*tokens, end]], atol=2e-3
            )


def test_earlier_text_is_a_prompt_that_leaves_the_test_for_silence_alone(random_model):
    folder, reference = random_model
    model, audio = whisper.load(folder, exact=True, device="cpu"), noise(1.5, 0.1)
    hearing, alphabet = model.hear(audio), model.alphabet
    hearing.follow("Lamp.")
    prompt = transformers.WhisperTokenizer.from_pretrained(folder).get_prompt_ids("Lamp.").tolist()
    with torch.no_grad():
        prompted, alone = (
            reference(
                log_mel(audio, 128, 200).T[None], decoder_input_ids=torch.tensor([ids])
            ).logits[0, -1]
            for ids in ([*prompt, *alphabet.prompt], alphabet.prompt[:1])
        )
    expected = prompted[: alphabet.end + 1].log_softmax(0)
    np.testing.assert_allclose(hearing.following([()])[0], expected, atol=2e-3)
    assert hearing.no_speech() == pytest.approx(alone.log_softmax(0)[50362].item(), abs=2e-3)


def test_exact_matches_transformers_on_dysarthric_speech(data, torgo_reference):
    rows = [row for row in torgo_reference if "C" not in row["speaker"]]
    rows = [row for row in rows if " " in row["text"]][::60][:2] + rows[:1]
    clips = [dy.audio.read(data / row["audio"]) for row in rows]
    folder = Checkpoint.find(TINY).folder
    processor = transformers.WhisperProcessor.from_pretrained(folder)
    inputs = processor([clip.data for clip in clips], sampling_rate=RATE, return_tensors="pt")
    reference = transformers.WhisperForConditionalGeneration.from_pretrained(folder)
    tokens = reference.generate(**inputs, language="en", task="transcribe")
    expected = map(normalize, processor.batch_decode(tokens, skip_special_tokens=True))
    exact = WhisperRecognizer(whisper.load(TINY, exact=True, device="cpu"), guard=False)
    assert [transcript.text for transcript in exact.transcribe(clips)] == list(expected)


def test_the_arithmetic_for_a_gpu_stays_close(random_model):
    checkpoint, cpu = Checkpoint.find(random_model[0]), torch.device("cpu")
    half, full = (
        whisper.Whisper(checkpoint, cpu, precision, "en").hear(noise(1, 0.1)).following([(5, 6)])
        for precision in ("float16", "float32")
    )
    assert np.abs(half - full).mean() < 0.05


def test_read_speech_is_accurate_and_independent_of_the_batch(tiny, data):
    corpus = dy.load_corpus(data / "LibriSpeech")[::27]
    heard = tiny.transcribe(corpus)
    assert jiwer.wer([normalize(u.text) for u in corpus], [t.text for t in heard]) < 0.15
    assert tiny.transcribe(corpus[1]).text == heard[1].text
    assert all(0.5 < transcript.confidence <= 1 for transcript in heard)


def test_word_times_agree_with_ctc(tiny, fast, spoken):
    padded = np.pad(spoken["kettle"].data, (2 * RATE, RATE))
    clip = dy.Signal(padded + noise(len(padded) / RATE), RATE)
    by_ctc = {word.text: word for word in fast.transcribe(clip).words}
    shared = [(w, by_ctc[w.text]) for w in tiny.transcribe(clip).words if w.text in by_ctc]
    assert len(shared) >= 3
    for ours, theirs in shared:
        assert abs(ours.start - theirs.start) < 0.4
        assert abs(ours.end - theirs.end) < 0.4


def test_nothing_is_invented_for_no_speech(tiny, no_speech):
    assert tiny.transcribe(no_speech) == [dy.Transcript("")] * len(no_speech)


def test_recorded_noise_gives_no_text(tiny, data):
    samples = dy.audio.read(data / "noise" / "exercise_bike.flac").data
    clips = [dy.Signal(samples[start * RATE :][: 10 * RATE], RATE) for start in (0, 10, 25, 40)]
    assert tiny.transcribe(clips) == [dy.Transcript("")] * len(clips)


@pytest.mark.parametrize(
    ("syllable_count", "expected"),
    [(0, "say hello"), (3, "say hello"), (7, "say hello hello hello")],
)
def test_a_loop_keeps_the_cycles_that_fit_the_syllable_count(tiny, syllable_count, expected):
    alphabet = tiny.model.alphabet
    tokens = truncate_loop(alphabet.encode(" Say" + " hello," * 20), alphabet, syllable_count)
    assert normalize(alphabet.decode(tokens)) == expected


def test_a_long_vowel_gives_no_sentence_and_no_loop(tiny, vowel):
    assert len(tiny.transcribe(vowel).text) < 12


def test_silence_after_a_word_adds_nothing(tiny, spoken):
    padded = dy.Signal(np.concatenate([spoken["breakfast"].data, noise(5)]), RATE)
    assert tiny.transcribe(padded).text == "breakfast"


def test_five_minutes_give_every_word_once(tiny, spoken):
    audio, sentence = noise(300), spoken["kettle"].data
    # One lies across the 30 s mark, and one ends with the recording.
    starts = np.linspace(29 * RATE, len(audio) - len(sentence), 16).astype(int)
    for start in starts:
        audio[start : start + len(sentence)] += sentence
    words = tiny.transcribe(dy.Signal(audio, RATE)).words
    expected = tiny.transcribe(spoken["kettle"]).words
    assert len(words) == len(starts) * len(expected)
    last_words = [word.end for word in words[len(expected) - 1 :: len(expected)]]
    np.testing.assert_allclose(last_words, starts / RATE + expected[-1].end, atol=0.6)


@given(st.integers(400, 100 * RATE))
def test_pieces_cover_a_clip_once_and_fit_the_window(tiny, samples):
    cuts = pieces(dy.Signal(np.zeros(samples, np.float32), RATE), tiny.model)
    assert [cut.start for cut in cuts] + [samples] == [0] + [cut.stop for cut in cuts]
    assert all(0 < cut.stop - cut.start <= 30 * RATE for cut in cuts)


@given(st.integers(0, 5), st.integers(1, 6), st.integers(2, 9), st.integers(0, 5))
def test_a_loop_is_cut_to_its_first_turn(lead, period, turns, extra):
    start, turn = tuple(range(lead)), tuple(range(10, 10 + period))
    assert before_loop(start + turn * turns + turn[:extra]) == start + turn
    assert before_loop(start + turn) == start + turn


@given(st.lists(st.integers(1, 9), min_size=2, max_size=8))
def test_token_starts_follow_the_attention(durations):
    attention = np.repeat(np.eye(len(durations), dtype=np.float32), durations, axis=1)
    assert token_starts(attention[None]).tolist() == [0, *np.cumsum(durations)[:-1]]


def test_another_language_is_written_in_its_script(data):
    recognizer = WhisperRecognizer(whisper.load(TINY, device="cpu", language="zh-HK"))
    text = recognizer.transcribe(min((data / "cantonese").rglob("*.mp3"))).text
    assert recognizer.settings["language"] == "zh"
    assert any("\u4e00" <= character <= "\u9fff" for character in text)


def test_an_english_only_model_takes_no_other_language(random_model, tmp_path):
    folder = shutil.copytree(random_model[0], tmp_path / "english")
    (folder / "generation_config.json").write_text(json.dumps({"is_multilingual": False}))
    assert len(whisper.load(folder, device="cpu").alphabet.prompt) == 2
    with pytest.raises(dy.DysarthricError, match=r"no language 'nl'; it has en$"):
        whisper.load(folder, device="cpu", language="nl")


def test_a_tokenizer_in_the_older_files_gives_the_same_tokens(tiny, random_model, tmp_path):
    folder = shutil.copytree(random_model[0], tmp_path / "older")
    source = Checkpoint.find(TINY).folder
    transformers.WhisperTokenizer.from_pretrained(source).backend_tokenizer.model.save(str(folder))
    for name in ("added_tokens.json", "tokenizer_config.json", "special_tokens_map.json"):
        shutil.copy(source / name, folder)
    (folder / "tokenizer.json").unlink()
    ours, expected = whisper.load(folder, device="cpu").alphabet, tiny.model.alphabet
    assert ours.prompt == expected.prompt
    assert ours.encode(" Warm the teapot.") == expected.encode(" Warm the teapot.")


@pytest.mark.parametrize("content", [None, "{"])
def test_a_missing_or_damaged_tokenizer_is_named(random_model, tmp_path, content):
    folder = shutil.copytree(random_model[0], tmp_path / "broken")
    (folder / "tokenizer.json").unlink()
    if content:
        (folder / "tokenizer.json").write_text(content)
    with pytest.raises(dy.DysarthricError, match=r"broken: .*tokenizer"):
        whisper.load(folder, device="cpu")
