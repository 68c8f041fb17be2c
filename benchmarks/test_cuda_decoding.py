"""Batched greedy decoding on a GPU: ten hours of TORGO-length clips, already in host memory.

The weights are random and the audio is synthetic noise, so this needs no network and no corpus.
Trimming is off, so that both systems hear every second.
"""

import pytest
import torch
import transformers

import dysarthric as dy
from dysarthric.models import scheduling, wav2vec2_ctc
from dysarthric.recognition import CTCRecognizer

pytestmark = pytest.mark.cuda

RATE, CLIPS = 16_000, {"cuda": 11_000, "cpu": 8}


@pytest.fixture(scope="module")
def clips(noise_clips, gpu):
    return noise_clips(CLIPS[gpu])


def ours(random_base, clips, gpu):
    recognizer = CTCRecognizer(wav2vec2_ctc.load(random_base, device=gpu), trim=False)
    signals = [dy.Signal(clip, RATE) for clip in clips]
    return lambda: [transcript.text for transcript in recognizer.transcribe(signals)]


def transformers_bfloat16(random_base, clips, gpu):
    network = transformers.Wav2Vec2ForCTC.from_pretrained(random_base, dtype=torch.bfloat16).to(gpu)
    extract = transformers.Wav2Vec2FeatureExtractor.from_pretrained(random_base)
    tokenizer = transformers.Wav2Vec2CTCTokenizer(str(random_base / "vocab.json"))

    @torch.inference_mode()
    def transcribe():
        texts = []
        for batch in scheduling.batches([len(clip) for clip in clips], 600 * RATE):
            inputs = extract(
                [clips[i] for i in batch], sampling_rate=RATE, padding=True, return_tensors="pt"
            )
            logits = network(inputs.input_values.to(gpu, torch.bfloat16)).logits
            texts += tokenizer.batch_decode(logits.argmax(-1).tolist())
        return texts

    return transcribe


@pytest.mark.parametrize("system", [ours, transformers_bfloat16])
def test_batched_decoding(race, random_base, clips, gpu, system):
    texts = race(
        f"{len(clips)} synthetic clips on {gpu}",
        system.__name__,
        system(random_base, clips, gpu),
        audio_seconds=sum(map(len, clips)) / RATE,
        is_peer=system is not ours,
        rounds=2,
    )
    assert len(texts) == len(clips)
    assert len(set(texts)) > len(clips) / 2
