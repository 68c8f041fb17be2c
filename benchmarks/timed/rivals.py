"""The peers' programs. Each takes a job's names, and imports only what it needs.

Models are converted into ``converted`` on a first run, which the runner does not count. Work on
separate files goes to all cores.
"""

import csv
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from types import SimpleNamespace

MODEL, WHISPER, RATE = "facebook/wav2vec2-base-960h", "openai/whisper-small", 16_000


def _read(path, dtype="float32"):
    import soundfile

    return soundfile.read(path, dtype=dtype)[0]


def _rows(table):
    with Path(table).open(newline="", encoding="utf-8-sig") as file:
        return list(csv.DictReader(file))


def _write_each(run, suffix, transform):
    import numpy as np
    import soundfile

    def write(path):
        target, values = Path(run.out, Path(path).stem + suffix), transform(_read(path))
        np.save(target, values) if suffix == ".npy" else soundfile.write(target, values, RATE)

    Path(run.out).mkdir(exist_ok=True)
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        list(pool.map(write, run.files))


def _hide_torch():
    """Some peers import it where it is installed, though they do not need it."""

    def find_spec(name, *_):
        if name in ("torch", "transformers"):
            raise ModuleNotFoundError(name, name=name)

    sys.meta_path.insert(0, SimpleNamespace(find_spec=find_spec))


def _runtime(name, run, **options):
    import peers

    return getattr(peers, name)(MODEL, Path(run.converted), **options)


def pipeline(run):
    import transformers

    recognize = transformers.pipeline("automatic-speech-recognition", MODEL)
    print(recognize(_read(run.files[0]))["text"])


def onnxruntime(run):
    workers = min(len(run.files), os.cpu_count())
    print(*_runtime("onnxruntime_int8", run, workers=workers)(run.files), sep="\n")


def openvino(run):
    print(*_runtime("openvino_int8", run)(run.files), sep="\n")


def openvino_and_jiwer(run):
    import jiwer

    print(jiwer.wer(run.texts, _runtime("openvino_int8", run)(run.files)))


def openvino_in_pieces(run):
    """Cut every 10 s, with no overlap."""
    samples, step = _read(run.file), 10 * RATE
    pieces = [samples[start : start + step] for start in range(0, len(samples), step)]
    print(*_runtime("openvino_int8", run)(pieces))


def segmented_onnxruntime(run):
    """PocketSphinx's voice detector, and each stretch of speech as it ends."""
    import io

    import numpy as np
    from pocketsphinx import Segmenter

    transcribe = _runtime("onnxruntime_int8", run, workers=1)
    for speech in Segmenter().segment(io.BytesIO(_read(run.file, "int16").tobytes())):
        print(*transcribe([np.frombuffer(speech.pcm, np.int16).astype(np.float32)]))


def faster_whisper(run):
    """Whisper alone and greedy, which is less than ``accurate`` does."""
    folder = Path(run.converted, "whisper-int8")
    if not (folder / "model.bin").exists():
        from ctranslate2.converters import TransformersConverter

        converter = TransformersConverter(WHISPER, copy_files=["tokenizer.json"])
        converter.convert(str(folder), quantization="int8", force=True)
    _hide_torch()
    from faster_whisper import WhisperModel

    model = WhisperModel(str(folder), "cpu", compute_type="int8", cpu_threads=os.cpu_count())
    options = {"language": "en", "beam_size": 1, "temperature": 0, "without_timestamps": True}
    for path in run.files:
        print(*(part.text.strip() for part in model.transcribe(_read(path), **options)[0]))


def _sphinx(phrases):
    from pocketsphinx import Decoder

    decoder = Decoder(lm=None, loglevel="FATAL")
    return decoder, [each for each in phrases if all(map(decoder.lookup_word, each.split()))]


def sphinx_grammar(run):
    wanted = Path(run.words).read_text().splitlines() if hasattr(run, "words") else run.phrases
    decoder, phrases = _sphinx(wanted)
    decoder.add_jsgf_string("g", f"#JSGF V1.0; grammar g; public <w> = {' | '.join(phrases)};")
    decoder.activate_search("g")
    for path in run.files:
        decoder.start_utt()
        decoder.process_raw(_read(path, "int16").tobytes(), full_utt=True)
        decoder.end_utt()
        print(decoder.hyp().hypstr if decoder.hyp() else "")


def sphinx_keywords(run):
    decoder, phrases = _sphinx(run.phrases)
    Path(run.out).write_text("".join(f"{phrase} /1e-20/\n" for phrase in phrases))
    decoder.add_kws("keywords", run.out)
    decoder.activate_search("keywords")
    samples = _read(run.file, "int16")
    decoder.start_utt()
    for start in range(0, len(samples), RATE // 10):
        decoder.process_raw(samples[start : start + RATE // 10].tobytes())
        if heard := decoder.hyp():
            print(heard.hypstr)
            decoder.end_utt()
            decoder.start_utt()


def jiwer(run):
    """Word and character error rates, with no intervals, groups or report."""
    import jiwer

    rows = _rows(run.table)
    said, heard = ([row[name] for row in rows] for name in ("reference", "hypothesis"))
    print(jiwer.cer(said, heard), jiwer.wer(said, heard), sep="\n")


def crowd_kit(run):
    """ROVER, and the outcome's error rate."""
    _hide_torch()
    import jiwer
    import pandas as pd
    from crowdkit.aggregation import ROVER

    tables = list(map(_rows, run.tables))
    ballots = [
        {"task": at, "worker": system, "text": row["hypothesis"]}
        for system, rows in enumerate(tables)
        for at, row in enumerate(rows)
    ]
    voted = ROVER(str.split, " ".join).fit_predict(pd.DataFrame(ballots))
    print(jiwer.wer([row["reference"] for row in tables[0]], voted.tolist()))


def _lhotse_manifests(run):
    from lhotse import Recording, RecordingSet, SupervisionSegment, SupervisionSet

    rows = _rows(run.corpus)
    recordings = RecordingSet.from_recordings(Recording.from_file(row["audio"]) for row in rows)
    return recordings, SupervisionSet.from_segments(
        SupervisionSegment(r.id, r.id, 0, r.duration, text=row["text"], speaker=row["speaker"])
        for r, row in zip(recordings, rows, strict=True)
    )


def lhotse_validate(run):
    import lhotse

    recordings, supervisions = _lhotse_manifests(run)
    lhotse.validate_recordings_and_supervisions(recordings, supervisions, read_data=True)
    print(len(recordings))


def lhotse_export(run):
    from lhotse.kaldi import export_to_kaldi

    export_to_kaldi(*_lhotse_manifests(run), run.out)


def soxr(run):
    """The resampler behind librosa's and audiomentations' changes of speed, and copies."""
    import shutil

    import soxr

    _write_each(run, ".wav", lambda samples: soxr.resample(samples, 0.95 * RATE, RATE))
    for path in run.files:
        shutil.copyfile(path, Path(run.out, f"original-{Path(path).name}"))


def noisereduce(run):
    _hide_torch()
    from noisereduce import reduce_noise

    _write_each(run, ".wav", lambda samples: reduce_noise(samples, RATE, stationary=True))


def kaldi_native_fbank(run):
    import kaldi_native_fbank as kaldi
    import numpy as np

    options = kaldi.MfccOptions()
    options.frame_opts.dither, options.mel_opts.num_bins = 0, 26

    def extract(samples):
        online = kaldi.OnlineMfcc(options)
        online.accept_waveform(RATE, samples.tolist())
        online.input_finished()
        static = np.array([online.get_frame(at) for at in range(online.num_frames_ready)])
        slopes = np.gradient(static, axis=0)
        return np.hstack([static, slopes, np.gradient(slopes, axis=0)])

    _write_each(run, ".npy", extract)


def praat(run):
    from parselmouth import Sound

    def extract(samples):
        return Sound(samples, RATE).to_pitch_ac(0.01).selected_array["frequency"]

    _write_each(run, ".npy", extract)


def trainer(run):
    """One epoch of LoRA in bfloat16, a clip at a time so that no work goes to padding."""
    import peft
    import transformers

    network = transformers.Wav2Vec2ForCTC.from_pretrained(MODEL, ctc_zero_infinity=True)
    network.freeze_feature_encoder()
    network.wav2vec2.masked_spec_embed.data.uniform_()
    lora = peft.LoraConfig(r=16, target_modules=r".*layers\.\d+\..*(_proj|_dense)")
    network = peft.get_peft_model(network, lora)
    processor = transformers.AutoProcessor.from_pretrained(MODEL)
    rows = [
        {
            "input_values": processor(_read(path), sampling_rate=RATE).input_values[0],
            "labels": processor.tokenizer(text.upper()).input_ids,
        }
        for path, text in zip(run.files, run.texts, strict=True)
    ]
    arguments = transformers.TrainingArguments(
        run.out,
        per_device_train_batch_size=1,
        num_train_epochs=1,
        bf16=True,
        use_cpu=True,
        save_strategy="no",
        report_to="none",
        remove_unused_columns=False,
    )
    loss = transformers.Trainer(network, arguments, train_dataset=rows).train().training_loss
    network.save_pretrained(run.out)
    print(loss)


def usual_cyclegan(run):
    """The public implementations' way, on networks of the same size: pyworld and an eager loop."""
    import numpy as np
    import pyworld
    import torch
    from usual_cyclegan import Usual

    from dysarthric.models.cyclegan_vc2 import CROP, SIZES, CycleGAN

    def cepstra(path):
        wave = _read(path, "float64")
        f0, times = pyworld.dio(wave, RATE)
        power = pyworld.cheaptrick(wave, pyworld.stonemask(wave, f0, times, RATE), times, RATE)
        return pyworld.code_spectral_envelope(power, RATE, 34)

    with ThreadPoolExecutor(os.cpu_count()) as pool:
        voices = [
            np.vstack(list(pool.map(cepstra, side))) for side in (run.files, run.target_files)
        ]
    voices = [torch.from_numpy((v - v.mean(0)) / v.std(0)).float() for v in voices]
    usual, rng = Usual(CycleGAN(34, SIZES["small"])), np.random.default_rng(0)
    for _ in range(run.count):
        crops = torch.stack([v[rng.integers(len(v) - CROP) :][None, :CROP] for v in voices])
        losses, _ = usual.step(crops, torch.ones(2, 1, CROP), with_identity=False)
    torch.save(usual.generators.state_dict(), run.out)
    print(float(losses["cycle"]))


def curl_and_tar(run):
    Path(run.out).mkdir()
    command = ["curl", "--silent", "--fail", f"{run.url}/F.tar.bz2"]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as curl:
        subprocess.run(["tar", "-xj", "-C", run.out], stdin=curl.stdout, check=True)
