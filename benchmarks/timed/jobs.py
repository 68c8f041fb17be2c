"""The table of jobs: each feature's input, sizes, two programs, check and peers."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple
from urllib.parse import urlencode
from urllib.request import urlopen

import soundfile

from timed import checks, rivals
from timed.inputs import RATE, Inputs


class Peer(NamedTuple):
    """A slow peer stops at the usual size. By default its output is checked as ours is."""

    name: str
    program: Callable
    check: Callable | None = None
    is_slow: bool = False


@dataclass(frozen=True)
class Job:
    """One feature.

    Attributes:
        name: What to type to run it.
        inputs: A method of ``Inputs``. Its names, and ``out``, are known to every program.
        small: The smallest size that makes sense.
        usual: The large size is ten times this. ``None`` for a job that has only one size.
        unit: What the sizes count, and whether it is synthetic.
        command: What follows ``dysarthric``. ``None`` where there is no such command.
        python: A program that follows ``import dysarthric as dy``.
        check: One of ``checks``.
        peers: The fastest at each size is shown.
        client: Is given the first line printed, and must bring the program to its end.
        rounds: The fastest of so many runs is kept.
        empties_cache: Each run starts with nothing compiled by Numba.
    """

    name: str
    inputs: Callable
    small: int
    usual: int | None
    unit: str
    command: str | None
    python: str
    check: Callable
    peers: Sequence[Peer] = ()
    client: Callable | None = None
    rounds: int = 1
    empties_cache: bool = False


def record_takes(url, run):
    """What the recording page sends."""
    for key, (prompt, path) in enumerate(zip(run.texts, run.files, strict=True)):
        query = urlencode({"prompt": prompt, "key": key, "rate": RATE})
        urlopen(f"{url}take?{query}", soundfile.read(path, dtype="float32")[0].tobytes()).close()
    urlopen(f"{url}finish", b"").close()


def _print_texts(recognizer):
    return f"for each in {recognizer}.transcribe(files): print(each.text)"


def _transform(name, format):
    return f"list(dy.datasets.transform_files({name}, files, out, format='{format}')[1])"


def _feeding(stream, shown):
    return (
        f"stream, samples = {stream}, dy.audio.read(file).data\n"
        "found = [stream.feed(samples[at : at + 1600]) for at in range(0, len(samples), 1600)]\n"
        f"for each in sum(found, []) + stream.flush(): print({shown})"
    )


def _experiment(name, inputs, size, unit, options, arguments):
    return Job(
        *(f"experiment-{name}", inputs, size, size, unit),
        f"experiment {name} {{corpus}} --out {{out}} {options}",
        f"dy.experiments.{name}(dy.load_corpus(corpus, needs_texts={name != 'inversion'}), "
        f"out=out, {arguments})",
        checks.reported,
    )


ONE_PASS, ONE_PASS_RECIPE = "--epochs 1 --members 1", "dy.Recipe(epochs=1, members=1)"
PIPELINE = Peer("transformers pipeline", rivals.pipeline)
TRAINER = Peer("transformers Trainer", rivals.trainer, checks.printed_number, is_slow=True)
FIRST = ("transcribe {files}", _print_texts("dy.load_recognizer()"), checks.each_heard, [PIPELINE])

# The usual sizes are those of one sitting: a few recordings to transcribe, a minute of dictation,
# one speaker's 100 takes, a test set's 2,000 transcripts. Experiments, and jobs that train or read
# video, are exceptions. Their large size is nearer to real use, and each recording is heard once.
QUICK = [
    Job(
        *("help", Inputs.nothing, 1, None, "start"),
        "--help",
        "print(*dir(dy))",
        checks.says("personalize"),
        rounds=5,
    ),
    Job("first-transcript", Inputs.demo_clip, 1, None, "synthetic clip", *FIRST, rounds=2),
    Job(
        "very-first-transcript",
        Inputs.demo_clip,
        1,
        None,
        "synthetic clip",
        *FIRST,
        empties_cache=True,
    ),
    Job(
        *("demo", Inputs.demo, 20, None, "synthetic clips"),
        "demo --out {out}",
        "dy.evaluate(dy.load_recognizer(), dy.datasets.demo.load(), out=out)",
        checks.scored,
    ),
    Job(
        *("transcribe", Inputs.clips, 2, 20, "clips"),
        "transcribe {files}",
        _print_texts("dy.load_recognizer()"),
        checks.each_heard,
        [Peer("OpenVINO", rivals.openvino), Peer("ONNX Runtime", rivals.onnxruntime, is_slow=True)],
    ),
    Job(
        *("transcribe-words", Inputs.words, 2, 10, "words"),
        "transcribe {files} --words {words}",
        _print_texts("dy.load_recognizer(words=words)"),
        checks.each_heard,
        [Peer("PocketSphinx", rivals.sphinx_grammar, checks.lines)],
    ),
    Job(
        *("transcribe-accurate", Inputs.clips, 1, 1, "clips"),
        "transcribe {files} --preset accurate",
        _print_texts("dy.load_recognizer(preset='accurate')"),
        checks.each_heard,
        [Peer("faster-whisper", rivals.faster_whisper)],
    ),
    Job(
        *("dictate", Inputs.dictation, 15, 60, "s"),
        "dictate {file}",
        _feeding("dy.recognition.Dictation(dy.load_recognizer())", "each.transcript.text"),
        checks.heard,
        [Peer("ONNX Runtime", rivals.segmented_onnxruntime)],
    ),
    Job(
        *("evaluate", Inputs.clips, 2, 10, "clips"),
        "evaluate {corpus} --out {out}",
        "dy.evaluate(dy.load_recognizer(), dy.load_corpus(corpus), out=out)",
        checks.scored,
        [Peer("OpenVINO and jiwer", rivals.openvino_and_jiwer, checks.printed_number)],
    ),
    Job(
        *("score", Inputs.transcripts, 20, 2_000, "rows"),
        "score {table} --out {out}",
        "dy.score(table, out=out)",
        checks.scored,
        [Peer("jiwer", rivals.jiwer, checks.printed_number)],
    ),
    Job(
        *("compare", Inputs.transcripts, 20, 2_000, "rows of 3 systems"),
        "compare {tables} --out {out}",
        "dy.compare(tables, out=out)",
        checks.stored("results.json", "report.html", "side_by_side.csv"),
    ),
    Job(
        *("vote", Inputs.transcripts, 20, 2_000, "rows of 3 systems"),
        "vote {tables} --out {out}",
        "dy.experiments.vote(tables, out=out)",
        checks.scored,
        [Peer("Crowd-Kit", rivals.crowd_kit, checks.printed_number)],
    ),
    Job(
        *("index", Inputs.torgo_tree, 20, 1_600, "synthetic files"),
        None,
        "print(len(dy.load_corpus(corpus)))",
        checks.says("{count}"),
    ),
    Job(
        *("inspect", Inputs.clips, 2, 100, "clips"),
        "inspect {corpus}",
        "found = dy.datasets.inspection.inspect(dy.load_corpus(corpus))\n"
        "print(f'{sum(each.recordings for each in found.speakers):,}')",
        checks.says("{count:,}"),
        [Peer("Lhotse", rivals.lhotse_validate, checks.says("{count}"))],
    ),
    Job(
        *("export", Inputs.clips, 2, 100, "clips"),
        "export {corpus} --format kaldi --out {out}",
        "dy.datasets.export(dy.load_corpus(corpus), out, 'kaldi', parallel=True)",
        checks.listed("wav.scp"),
        [Peer("Lhotse", rivals.lhotse_export)],
    ),
    Job(
        *("augment", Inputs.clips, 2, 100, "clips"),
        "augment {corpus} --method speed --out {out}",
        "enlarged = dy.learned.enlarge(dy.load_corpus(corpus), ['speed'])\n"
        "dy.datasets.export(enlarged, out, 'audiofolder', parallel=True)",
        checks.written("wav", each=2),
        [Peer("soxr", rivals.soxr)],
    ),
    Job(
        *("enhance-rate", Inputs.clips, 2, 100, "clips"),
        "enhance {files} --out {out}",
        _transform("dy.enhancement.normalize_rate", "wav"),
        checks.written("wav"),
    ),
    Job(
        *("enhance-wiener", Inputs.clips, 2, 100, "clips"),
        "enhance {files} --method wiener --out {out}",
        _transform("dy.enhancement.wiener", "wav"),
        checks.written("wav"),
        [Peer("noisereduce", rivals.noisereduce)],
    ),
    Job(
        *("features-mfcc", Inputs.clips, 2, 100, "clips"),
        "features {files} --out {out}",
        _transform("dy.features.mfcc", "npy"),
        checks.written("npy"),
        [Peer("kaldi-native-fbank", rivals.kaldi_native_fbank)],
    ),
    Job(
        *("features-pitch", Inputs.clips, 2, 100, "clips"),
        "features {files} --method pitch --out {out}",
        _transform("dy.features.pitch", "npy"),
        checks.written("npy"),
        [Peer("Praat", rivals.praat, is_slow=True)],
    ),
    Job(
        *("finetune", Inputs.speaker, 6, 6, "clips, 1 epoch"),
        f"finetune {{corpus}} --out {{out}} {ONE_PASS}",
        f"dy.finetune(dy.load_corpus(corpus), out, recipe={ONE_PASS_RECIPE})",
        checks.stored("model.safetensors", "training.json"),
        [TRAINER],
    ),
    Job(
        *("personalize", Inputs.speaker, 6, 6, "clips, 1 epoch"),
        f"personalize {{corpus}} --out {{out}} {ONE_PASS}",
        "dy.personalize("
        f"dy.load_recognizer(), dy.load_corpus(corpus), recipe={ONE_PASS_RECIPE}, out=out)",
        checks.stored("profile.json", "report.html"),
        [TRAINER],
    ),
    Job(
        *("commands-enroll", Inputs.commands, 1, 5, "phrases of 3 takes"),
        "commands enroll {corpus} --out {out}",
        "dy.commands.enroll(dy.load_corpus(corpus)).save(out)",
        checks.enrolled,
    ),
    Job(
        *("commands-recognize", Inputs.spoken_commands, 2, 10, "words"),
        "commands recognize {profile} {files}",
        _print_texts("dy.commands.Commands.load(profile)"),
        checks.spotted,
        [Peer("PocketSphinx", rivals.sphinx_grammar)],
    ),
    Job(
        *("commands-listen", Inputs.command_stream, 15, 60, "s"),
        "commands listen {profile} {file}",
        _feeding("dy.commands.Listener(dy.commands.Commands.load(profile))", "each"),
        checks.spotted,
        [Peer("PocketSphinx", rivals.sphinx_keywords)],
    ),
    Job(
        *("convert-train", Inputs.voices, 2, 2, "sentences of each voice, and steps"),
        "convert train {corpus} {target} --size small --steps {count} --out {out}",
        "recipe = dy.conversion.ConversionRecipe('small', count)\n"
        "dy.conversion.train(*map(dy.conversion.load_voice, (corpus, target)), out, recipe=recipe)",
        checks.stored("converter.json", "generators.safetensors"),
        [Peer("usual loop", rivals.usual_cyclegan, checks.printed_number)],
    ),
    Job(
        *("convert-apply", Inputs.converter, 1, 3, "sentences"),
        "convert apply {model} {files} --out {out}",
        "list(dy.conversion.convert_files(dy.conversion.Converter.load(model), files, out)[1])",
        checks.written("wav"),
    ),
    Job(
        *("fusion-train", Inputs.videos, 2, 2, "videos, 1 epoch"),
        "fusion train {corpus} --epochs 1 --out {out}",
        "dy.fusion.train(dy.load_corpus(corpus), dy.fusion.Recipe(epochs=1), out=out)",
        checks.stored("fusion.json", "fusion.safetensors"),
    ),
    Job(
        *("fusion-transcribe", Inputs.lip_model, 2, 2, "videos"),
        "transcribe {files} --model {model}",
        _print_texts("dy.fusion.load_recognizer(model)"),
        checks.lines,
    ),
    Job(
        *("inversion-train", Inputs.tracks, 6, 6, "synthetic clips, and steps"),
        "inversion train {corpus} --steps {count} --out {out}",
        "recipe = dy.inversion.InversionRecipe(steps=count)\n"
        "dy.inversion.train(dy.load_corpus(corpus, needs_texts=False), out, recipe=recipe)",
        checks.stored("inverter.json", "inverter.safetensors"),
    ),
    Job(
        *("inversion-apply", Inputs.inverter, 6, 6, "synthetic clips"),
        "inversion apply {model} {files} --out {out}",
        "list(dy.inversion.invert_files(dy.inversion.Inverter.load(model), files, out)[1])",
        checks.written("csv"),
    ),
    Job(
        *("inversion-evaluate", Inputs.inverter, 6, 6, "synthetic clips"),
        "inversion evaluate {model} {corpus} --out {out}",
        "tracks = dy.load_corpus(corpus, needs_texts=False)\n"
        "dy.experiments.evaluate_inversion(dy.inversion.Inverter.load(model), tracks, out=out)",
        checks.reported,
    ),
    Job(
        *("record", Inputs.takes, 2, 50, "takes"),
        "record --prompts {prompts} --port 0 --no-browser --out {out}",
        "with dy.recorder.Server(dy.recorder.Session(out, prompts), 0) as server:\n"
        "    print(server.url, flush=True)\n"
        "    server.serve_forever()",
        checks.written("wav"),
        client=record_takes,
    ),
    Job(
        *("download", Inputs.archive, 2, 30, "clips"),
        "download torgo --accept-terms --parts F --url {url} --out {out}",
        "dy.datasets.download.torgo(out, accept_terms=True, parts='F', url=url)",
        checks.written("wav"),
        [Peer("curl and tar", rivals.curl_and_tar)],
    ),
]

SLOW = [
    Job(
        *("long-file", Inputs.long_file, 40, 360, "s"),
        "transcribe {file}",
        "print(dy.load_recognizer().transcribe(file).text)",
        checks.heard,
        [Peer("OpenVINO", rivals.openvino_in_pieces)],
    ),
    _experiment("baseline", Inputs.pair, 4, "words", "", ""),
    _experiment(
        *("finetune", Inputs.pair, 12, "words, 1 epoch"),
        f"--recipe default --preset fast {ONE_PASS}",
        f"recipe={ONE_PASS_RECIPE}, train_on_controls=True, preset='fast'",
    ),
    _experiment(
        *("adaptation", Inputs.pair, 16, "words, 1 epoch"), ONE_PASS, f"recipe={ONE_PASS_RECIPE}"
    ),
    _experiment(
        *("methods", Inputs.pair, 16, "words, 1 epoch of LHUC"),
        f"--only lhuc {ONE_PASS}",
        f"only=['lhuc'], recipe={ONE_PASS_RECIPE}",
    ),
    _experiment(
        *("conversion", Inputs.pair, 12, "words, 2 steps"),
        "--steps 2 --no-finetune --preset fast",
        "converter_recipe=dy.conversion.ConversionRecipe(steps=2), finetune=False, preset='fast'",
    ),
    _experiment("commands", Inputs.repeated_words, 8, "words", "", ""),
    _experiment(
        *("fusion", Inputs.videos, 5, "videos, 1 epoch"),
        "--epochs 1 --layers 2 --width 64",
        "recipe=dy.fusion.Recipe(epochs=1, layers=2, width=64)",
    ),
    _experiment(
        *("inversion", Inputs.tracks, 10, "synthetic clips, 1 step"),
        "--system RI --folds 3 --steps 1 --units 16",
        "systems=['RI'], folds=3, recipe=dy.inversion.InversionRecipe("
        "encoder='none', units=16, stride=1, steps=1, minutes=None)",
    ),
    Job(
        *("experiment-ablation", Inputs.plan, 10, 10, "words, 2 variants"),
        "experiment ablation {plan} --out {out}",
        "dy.experiments.ablation(plan, out=out)",
        checks.reported,
    ),
]
