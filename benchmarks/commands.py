"""Voice commands beside PocketSphinx, on the same clips.

    python benchmarks/commands.py DATA {trials,digits,wake,load} [--tuning] [--limit N]

The tuning data is TORGO's folds 0 and 1, three speakers of digits, "computer", and a third of the
other background. --tuning touches nothing else. Without it, the held-out part and the whole set are
printed apart.
"""

import argparse
import math
import tempfile
import time
from dataclasses import replace
from functools import cached_property
from itertools import cycle, product
from pathlib import Path

import numpy as np
import psutil
from command_weights import DIGITS, TUNING_FOLDS, TUNING_SPEAKERS, read_table
from pocketsphinx import Decoder

import dysarthric as dy
from dysarthric.audio import SPEECH_RATE, AudioFile, conform
from dysarthric.commands import Commands, Ear, Listener
from dysarthric.commands.wake import WAKE_ODDS
from dysarthric.corpus import CONTROL, Corpus, Utterance, transformed
from dysarthric.defaults import DEFAULT_MODEL
from dysarthric.experiments import command_scores as scores
from dysarthric.experiments import command_trials as trials_of
from dysarthric.experiments.command_bench import Bench, decision
from dysarthric.experiments.command_scores import Accuracy, WakeScores
from dysarthric.experiments.command_trials import Trial
from dysarthric.experiments.staging import Stage
from dysarthric.reports import Table
from dysarthric.reports.skips import skip_notices
from dysarthric.reports.table import percent
from dysarthric.signal import Signal

SPHINX = "PocketSphinx"
HOMOPHONES = {"oh", "o", "owe", "won", "to", "too", "for", "fore", "ate", "sicks", "nein"}
SNR_DB, TARGET_PER_HOUR, CHUNK = 10, 0.5, SPEECH_RATE // 10


class Data:
    """The recordings, which of them are for tuning, and how many a run may touch."""

    def __init__(self, folder, only_tuning, limit):
        self.folder, self.only_tuning, self.limit = folder.resolve(), only_tuning, limit
        rows = read_table(self.folder / "torgo_reference.csv")
        self.folds = {self.folder / row["audio"]: row["fold"] for row in rows}

    def is_tuning(self, take):
        if take.path in self.folds:
            return self.folds[take.path] in TUNING_FOLDS
        return take.extra["tuning"] == "True"

    def allowed(self, takes):
        return [take for take in takes if self.is_tuning(take) or not self.only_tuning]

    def few(self, items, count=None):
        count = count or self.limit or len(items)
        return [
            items[at] for at in np.linspace(0, len(items), min(count, len(items)), False, dtype=int)
        ]

    def parts(self):
        """Each table's name, and the values of ``is_tuning`` that it covers."""
        return (
            {"tuning": [True]} if self.only_tuning else {"held out": [False], "all": [False, True]}
        )

    def take(self, path, speaker, text, is_tuning):
        name, streams = str(path.relative_to(self.folder)), {"audio": AudioFile(path)}
        return Utterance(name, speaker, text, name, streams, extra={"tuning": str(is_tuning)})

    @cached_property
    def torgo_recordings(self):
        return dy.load_corpus(self.folder / "torgo").filter(lambda u: u.path in self.folds)

    @cached_property
    def torgo(self):
        return trials_of.takes_of(self.torgo_recordings)

    @cached_property
    def digits(self):
        names = [(*p.stem.split("_"), p) for p in (self.folder / "digits").glob("*.wav")]
        names.sort(key=lambda name: (name[1], name[0], int(name[2])))
        return [self.take(p, who, DIGITS[int(d)], who in TUNING_SPEAKERS) for d, who, _, p in names]

    def wake_words(self, word):
        paths = sorted((self.folder / "wake_words" / word).glob("*.flac"))
        return [self.take(path, "many", word, word == "computer") for path in paths]

    @cached_property
    def librispeech(self):
        return self.by_thirds(trials_of.takes_of(dy.load_corpus(self.folder / "LibriSpeech")))

    def by_thirds(self, takes):
        return [replace(u, extra={"tuning": str(at % 3 == 0)}) for at, u in enumerate(takes)]

    @cached_property
    def background(self):
        texts = {}
        for line in (self.folder / "arctic/cmuarctic.data").read_text().splitlines():
            name, _, text = line.strip("( )").partition(" ")
            texts[name] = dy.text.normalize(text)
        for path in (self.folder / "grid/alignments").glob("*.align"):
            texts[path.stem] = " ".join(path.read_text().split()[2::3])
        patterns = ("arctic/*/*.flac", "cantonese/clips/*.mp3", "grid/s1/*.mp4", "noise/*.flac")
        paths = [path for pattern in patterns for path in sorted(self.folder.glob(pattern))]
        rest = self.by_thirds(self.take(p, "", texts.get(p.stem, ""), False) for p in paths)
        return Corpus((*self.torgo, *self.digits, *self.librispeech, *rest))

    @cached_property
    def noise(self):
        clips = [dy.audio.read(path).data for path in sorted(self.folder.glob("noise/*.flac"))]
        return Signal(np.concatenate([clip / clip.std() for clip in clips]) / 20, SPEECH_RATE)


def pcm(clip):
    samples = conform(clip).data
    return (samples / max(1, np.abs(samples).max()) * 32767).astype("<i2").tobytes()


class Sphinx:
    """Its bundled English model, with each clip's own cepstral mean, which favours it."""

    def __init__(self):
        self.decoder = Decoder(lm=None, loglevel="FATAL")

    def knows(self, phrase):
        return all(map(self.decoder.lookup_word, phrase.split()))

    def hear(self, clip):
        self.decoder.start_utt()
        self.decoder.process_raw(pcm(clip), full_utt=True)
        self.decoder.end_utt()

    def decide(self, trial):
        """Grammar mode, with a little room around each clip. It rejects only if no path ends."""
        choices = " | ".join(filter(self.knows, trial.phrases))
        self.decoder.add_jsgf_string("words", f"#JSGF V1.0; grammar g; public <w> = {choices};")
        self.decoder.activate_search("words")
        for test in trial.tests:
            self.hear(Stage()(test.load(), 0.2, 0.2))
            heard = self.decoder.hyp()
            yield decision(trial, test, heard.hypstr if heard else "")

    def listen_for(self, phrases, threshold="1e-50"):
        """Keyword mode, by default so lax that the threshold can be chosen from the scores."""
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder) / "keywords"
            path.write_text("".join(f"{p} /{threshold}/\n" for p in phrases if self.knows(p)))
            self.decoder.add_kws("keywords", str(path))
        self.decoder.activate_search("keywords")

    def spot(self, clip):
        self.hear(clip)
        return [(s.word.strip(), math.log(s.prob)) for s in self.decoder.seg() or ()]


def run_commands(data, bench, sets, label, only):
    """``sets`` holds, for each kind of test, trials by whether they are for tuning."""
    sphinx = Sphinx()
    systems = {
        "examples": bench.decide,
        "text alone": lambda trial: bench.decide(replace(trial, examples=())),
        SPHINX: sphinx.decide,
    }
    for kind, trials in sets.items():
        heard = {
            name: [(is_tuning, each) for is_tuning, trial in trials for each in decide(trial)]
            for name, decide in systems.items()
            if only in (None, name, SPHINX if name == SPHINX else "ours")
        }
        for part, covered in data.parts().items():
            rows = {}
            for name, decisions in heard.items():
                own = [each for is_tuning, each in decisions if is_tuning in covered]
                groups = scores.accuracy_by(own, label) if kind == "accuracy" else {}
                rows[name] = Accuracy.of(own)
                rows |= {f"{name}, {group}": each for group, each in groups.items()}
            print(scores.accuracy_table(f"{kind}: {part}", "System", rows), end="\n\n", flush=True)
    timed = [trial for _, trial in sets["accuracy"]]
    print(scores.latency_table(bench.delays(timed, data.limit or 20)))


def trials(data, bench, options):
    fixed = trials_of.read_trials(data.folder / "torgo_command_trials.csv", data.torgo_recordings)
    kept = data.few([trial for trial in fixed if data.allowed(trial.tests)])
    run_commands(
        data,
        bench,
        {"accuracy": [(data.is_tuning(t.tests[0]), t) for t in kept]},
        "severity",
        options.only,
    )


def digits(data, bench, options):
    words = [
        take
        for take in data.torgo
        if take.severity == CONTROL and " " not in take.text
        if take.text not in {*DIGITS, *HOMOPHONES}
    ]
    words += data.wake_words("computer") + data.wake_words("jarvis")
    sets = {"accuracy": [], "unenrolled digits": [], "other words": []}
    for trial in trials_of.draw(Corpus(tuple(data.allowed(data.digits))), 3):
        # Tuning speakers meet the tuning words, and the others the held-out ones.
        is_tuning = data.is_tuning(trial.tests[0])
        others = data.few([take for take in words if data.is_tuning(take) == is_tuning])
        narrow = [transformed(take, lambda c: conform(conform(c, 8_000))) for take in others]
        narrow = [replace(take, speaker=trial.tests[0].speaker) for take in narrow]
        trial = replace(trial, tests=data.few(trial.tests))
        sets["accuracy"].append((is_tuning, trial))
        sets["unenrolled digits"] += [(is_tuning, half) for half in trials_of.halves(trial)]
        sets["other words"].append((is_tuning, replace(trial, tests=narrow)))
    run_commands(data, bench, sets, "speaker", options.only)


def wake_trials(data, profiles):
    """Each row's trials, and those of them that also listen to the background."""
    rows = {}
    for word in ("computer", "jarvis"):
        if takes := data.allowed(data.wake_words(word)):
            # These clips name no speakers, so the examples may well be other people's.
            for name, examples in (("text", []), ("3 examples", takes[:3])):
                trial = Trial([word], examples, data.few(takes[3:]))
                rows[f"{word}, {name}"] = [trial], [trial]
    words = data.allowed(u for u in data.torgo if u.severity != CONTROL and " " not in u.text)
    speakers = Corpus(tuple(words)).grouped("speaker").values()
    repeated = [same for own in speakers for same in own.grouped("text").values() if len(same) > 2]
    turns = [
        [Trial([test.text], [u for u in same if u is not test], [test]) for test in same]
        for same in data.few(repeated)
    ]
    listening = [own[-1] for own in data.few(turns, profiles)]
    rows["TORGO words"] = [trial for own in turns for trial in own], listening
    return rows


def in_step(profiles):
    """With one calibration and one look-back, listeners cut the same audio and share the model."""
    longest = max(each.longest_seconds(each.profile.wake) for each in profiles)

    class Alike(Commands):
        def longest_seconds(self, phrase=None):
            return longest

    return [Alike(replace(p.profile, calibration=dy.vad.Calibration()), p.ear) for p in profiles]


def wake(data, bench, options):
    rows = wake_trials(data, options.profiles)
    listening = [trial for _, own in rows.values() for trial in own]
    background = data.few(data.allowed(trials_of.unrelated(data.background, listening)))
    thirds = {t: [u for u in background if data.is_tuning(u) == t] for t in (True, False)}
    stages = {"clean": Stage(), "noisy": Stage(data.noise, SNR_DB)}
    behind = stages["noisy" if options.noisy_background else "clean"]
    every = [trial for own, _ in rows.values() for trial in own]

    # Both give, for each trial, scores by condition and by part of the background.
    def ours():
        found = {}
        for trial in every:
            profile = bench.enroll(trial, as_wake=True)
            for condition, bench.stage in stages.items() if profile else ():
                found[id(trial), condition] = bench.wakes(profile, trial.tests)
        profiles = [bench.enroll(trial, as_wake=True) for trial in listening]
        profiles, bench.stage = in_step(profiles) if options.in_step else profiles, behind
        for part, takes in thirds.items():
            heard = bench.false_wakes(profiles, takes)
            found |= {(id(t), part): own for t, own in zip(listening, heard, strict=True)}
        return found

    def theirs():
        """Scores are relative to each phrase's threshold, set on the tuning background.

        Clips get no room around them, which would shift their cepstral mean and cost it hits.
        """
        sphinx, found = Sphinx(), {}
        phrases = sorted({trial.phrases[0] for trial in every})
        sphinx.listen_for(phrases)
        false, seconds = {key: [] for key in product(phrases, thirds)}, dict.fromkeys(thirds, 0.0)
        for part, takes in thirds.items():
            for clip in (take.load() for take in takes):
                seconds[part] += clip.duration
                for phrase, score in sphinx.spot(behind(clip)):
                    false[phrase, part].append(score)
        allowed = int(TARGET_PER_HOUR * seconds[True] / 3600)
        for trial in every:
            (phrase,) = trial.phrases
            least = [*sorted(false[phrase, True], reverse=True)[allowed:], -1e3][0] + 1e-9
            for condition, stage in stages.items():
                heard = (sphinx.spot(stage(test.load())) for test in trial.tests)
                best = [max((s for p, s in own if p == phrase), default=-math.inf) for own in heard]
                found[id(trial), condition] = WakeScores([score - least for score in best])
            for part in thirds:
                relative = [score - least for score in false[phrase, part]]
                found[id(trial), part] = WakeScores((), relative, seconds[part])
        return found

    columns = ["Phrase", "Threshold", "Tests", "Missed", "At 10 dB", "Profiles", "Hours", "False"]
    columns += ["An hour", "95% bound", "Stage 2"]
    systems = {"ours": (ours, [WAKE_ODDS + step for step in (-2, 0, 2)]), SPHINX: (theirs, [0])}
    for system, (run, thresholds) in systems.items():
        if options.only not in (None, system):
            continue
        started, found = time.monotonic(), run()
        for part, covered in data.parts().items():
            lines = []
            for name, groups in rows.items():
                tested, heard = (
                    [t for t in own if data.is_tuning(t.tests[0]) in covered] for own in groups
                )
                clean, noisy, false = (
                    sum(
                        (found.get((id(t), k), WakeScores()) for t in own for k in keys),
                        WakeScores(),
                    )
                    for own, keys in ((tested, ["clean"]), (tested, ["noisy"]), (heard, covered))
                )
                for threshold in thresholds if clean.tests else ():
                    misses = (
                        percent(s.at(threshold).missed / len(s.tests)) for s in (clean, noisy)
                    )
                    line = [name, f"{threshold:g}", str(len(clean.tests)), *misses, str(len(heard))]
                    lines.append(line + false_cells(false, threshold))
            note = (
                f"The default threshold is {thresholds[len(thresholds) // 2]:g}. Hours are summed "
                f"over the profiles. The run took {time.monotonic() - started:.0f} s."
            )
            if options.in_step and system == "ours":
                note += " In the background, all had the default calibration and one look-back."
            print(Table(f"{system}: {part}", columns, lines, note), end="\n\n", flush=True)


def false_cells(false, threshold):
    if not false.seconds:
        return ["n/a"] * 5
    point = false.at(threshold)
    rates = (f"{point.per_hour:.2f}", f"{point.upper_bound:.2f}")
    checked = percent(false.checked_seconds / false.seconds or None)
    return [f"{point.hours:.2f}", str(point.false_wakes), *rates, checked]


def core_share(feed, samples):
    chunks = np.split(samples, range(CHUNK, len(samples), CHUNK))
    started = time.process_time()
    for chunk in chunks:
        feed(chunk)
    return f"{(time.process_time() - started) * SPEECH_RATE / len(samples):.2%}"


def load(data, bench, options):
    clips = [take.load() for take in data.few(data.allowed(data.librispeech), data.limit or 12)]
    speech = np.concatenate([Stage().in_turn(clip).data for clip in clips])
    rng = np.random.default_rng(0)
    quiet = rng.normal(0, 1e-3, 60 * SPEECH_RATE).astype(np.float32)
    own = [take for take in data.digits if take.speaker == TUNING_SPEAKERS[0]]
    (trial,) = trials_of.draw(Corpus(tuple(own)), 3)
    calls = data.wake_words("computer")
    examples = Corpus((*trial.examples, *(replace(u, speaker=own[0].speaker) for u in calls[:3])))
    profiles = {
        "no wake phrase": dy.commands.enroll(examples[:-3], model=bench.ear.plain),
        "telephony": dy.commands.enroll(examples[:-3], telephony=True, model=bench.ear.plain),
        "wake phrase": dy.commands.enroll(examples, wake="computer", model=bench.ear.plain),
    }
    rows = [
        [name, *(core_share(Listener(commands).feed, samples) for samples in (quiet, speech))]
        for name, commands in profiles.items()
    ]
    sphinx = Sphinx()
    sphinx.listen_for(["computer"], "1e-20")
    sphinx.decoder.start_utt()

    def spot(chunk):
        sphinx.decoder.process_raw(pcm(Signal(chunk, SPEECH_RATE)))

    rows.append([f"{SPHINX}, keyword", *(core_share(spot, samples) for samples in (quiet, speech))])
    sphinx.decoder.end_utt()
    note = f"On {len(speech) / SPEECH_RATE:.0f} s of speech, in chunks of 100 ms."
    print(Table("Share of one core", ["System", "Silence", "Speech"], rows, note), flush=True)

    listener, process = Listener(profiles["wake phrase"]), psutil.Process()
    turns = cycle(zip(cycle(calls[3:]), trial.tests, cycle(clips), strict=False))
    print("\nHour  Events  Peak RSS (MB)")
    for hour in range(1, (data.limit or 24) + 1):
        events = peak = 0
        for minute in range(60):
            samples = quiet.copy()
            if minute % 20 == 0:
                call, command, talk = next(turns)
                said = [
                    np.pad(c.data, (0, 3 * SPEECH_RATE))
                    for c in (call.load(), command.load(), talk)
                ]
                spoken = np.concatenate(said)[: len(samples) - SPEECH_RATE]
                samples[SPEECH_RATE : SPEECH_RATE + len(spoken)] += spoken
            for chunk in np.split(samples, 60):
                events += len(listener.feed(chunk))
            peak = max(peak, process.memory_info().rss)
        print(f"{hour:4}{events:8}{peak / 1e6:15.1f}", flush=True)


def main():
    jobs = {job.__name__: job for job in (trials, digits, wake, load)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("job", choices=jobs)
    parser.add_argument("--tuning", action="store_true", help="touch only the tuning data")
    parser.add_argument("--limit", type=int, help="clips of each kind, and hours of the day")
    parser.add_argument("--model", default=DEFAULT_MODEL)
    parser.add_argument("--only", choices=["ours", "examples", SPHINX])
    group = parser.add_argument_group("wake")
    group.add_argument("--profiles", type=int, default=2, help="TORGO words on the background")
    group.add_argument(
        "--own-settings",
        action="store_false",
        dest="in_step",
        help="keep each profile's calibration and look-back, at one pass of the model for each",
    )
    group.add_argument("--noisy-background", action="store_true", help="mix noise into it too")
    options = parser.parse_args()
    bench = Bench(Ear(options.model, device="cpu"))
    jobs[options.job](Data(options.data, options.tuning, options.limit), bench, options)
    print(*skip_notices(list(dict.fromkeys(bench.skipped))), sep="\n")


if __name__ == "__main__":
    main()
