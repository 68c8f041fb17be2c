"""Measure how closed vocabularies treat near misses, and what that costs in true entries.

    python benchmarks/near_misses.py DATA JOB [--split tuning] [--cache DIRECTORY]

The jobs are ``words`` (word lists), ``commands`` (from text, and with examples) and ``trials``
(TORGO's command trials). Real sentences are tested against an entry that is their own text with
one seeded edit. Short commands are synthetic speech, from two Piper voices. Each near-miss trial
has one entry, so nothing else in the list can take the clip. The splits share no text.
"""

import argparse
import csv
import hashlib
import itertools
import pickle
import random
import re
import tempfile
from collections import defaultdict
from functools import cache
from pathlib import Path

import numpy as np
from rapidfuzz import process
from rapidfuzz.distance import Levenshtein

import dysarthric as dy
from dysarthric.augmentation import change_tempo
from dysarthric.augmentation.dysarthria import simulate_dysarthria
from dysarthric.decoding.english import english_model, english_pronunciations
from dysarthric.learned.synthesis import Voice

VOICES = ("en_US-ljspeech-medium", "en_US-john-medium")
EDIT_KINDS = ("any word", "short word", "similar word", "word added", "word dropped")
MAX_SENTENCE_WORDS = 30
# The first phrase of a group is the entry, and each of the others is one word away from it.
COMMAND_GROUPS = {
    "tuning": [
        ("turn the light on", "turn the light off", "turn the fan on",
         "turn the light", "don't turn the light on"),
        ("call the nurse", "call the doctor", "call a nurse",
         "don't call the nurse", "call the nurse later"),
        ("volume up", "volume down", "volume", "no volume up"),
        ("lock the door", "unlock the door", "lock the drawer", "lock the back door"),
        ("i am cold", "i am old", "i am not cold", "i am hot"),
        ("raise the bed", "lower the bed", "raise the head", "raise bed"),
        ("i want water", "i want more water", "i want butter", "we want water"),
        ("channel fifteen", "channel fifty", "channel sixteen", "not channel fifteen"),
        ("go to bed", "go to work", "go back to bed", "go bed"),
        ("stop", "don't stop", "stop it", "never stop"),
        ("send the message", "end the message", "read the message", "send the last message"),
        ("it hurts here", "it hurts there", "it hurts", "it never hurts here"),
    ],
    "held-out": [
        ("switch the heater on", "switch the heater off", "switch the kettle on",
         "switch the heater", "never switch the heater on"),
        ("open the window", "close the window", "open a window",
         "don't open the window", "open the window wide"),
        ("scroll left", "scroll right", "scroll", "scroll far left"),
        ("mute the phone", "unmute the phone", "mute my phone", "mute the house phone"),
        ("i can breathe", "i can't breathe", "i can hardly breathe", "i can read"),
        ("move my leg", "move my arm", "move my left leg", "move leg"),
        ("i need help", "i need no help", "i need sleep", "you need help"),
        ("wait thirteen minutes", "wait thirty minutes", "wait thirteen seconds", "wait minutes"),
        ("take me in", "take me out", "take him in", "take me back in"),
        ("answer", "don't answer", "answer later", "no answer"),
        ("bring my pills", "bring my bills", "bring my pillow", "bring all my pills"),
        ("play the next song", "play the last song", "play the song", "say the next song"),
        ("ring my mother", "ring my brother", "ring my mother tomorrow", "ring mother"),
        ("the pain is better", "the pain is worse", "the pain is no better", "the rain is better"),
    ],
}  # fmt: skip


class DiskCache:
    """Runs a model once on each input, so that two revisions of the decoder can share outputs."""

    def __init__(self, directory):
        self._directory = directory
        directory.mkdir(parents=True, exist_ok=True)

    def compute(self, key, function):
        path = self._directory / hashlib.sha256(key).hexdigest()
        if not path.exists():
            path.write_bytes(pickle.dumps(function()))
        return pickle.loads(path.read_bytes())

    def wrap_model(self, name, model):
        """``model`` maps a list of clips to a list of outputs."""
        return lambda clips: [
            self.compute(name.encode() + clip.data.tobytes(), lambda clip=clip: model([clip])[0])
            for clip in clips
        ]


@cache
def list_common_words():
    """The 5,000 most frequent English words, with the first pronunciation of each."""
    model, dictionary = english_model(), english_pronunciations()
    ranked = (model.words[i] for i in np.argsort(-model.trie["log_prob"][: len(model.words)]))
    words = [w for w in ranked if w in dictionary and re.fullmatch(r"[a-z']{2,}|a|i", w)][:5000]
    return words, [dictionary[word][0] for word in words]


def edit_text(text, kind, rng):
    """An entry from which the spoken ``text`` differs in one word; ``None`` if there is none."""
    (common_words, phones), dictionary = list_common_words(), english_pronunciations()
    short_words = [word for word in common_words[:100] if len(word) <= 4]
    words = text.split()
    if kind == "word dropped":
        extra_word = rng.choice(rng.choice([short_words, common_words]))
        words.insert(rng.randrange(len(words) + 1), extra_word)
        return " ".join(words)
    for index in rng.sample(range(len(words)), len(words)):
        if kind == "word added":
            return " ".join(words[:index] + words[index + 1 :])
        if not (pronunciations := dictionary.get(words[index])):
            continue
        candidates = common_words
        if kind == "short word":
            candidates = short_words if len(words[index]) <= 4 else []
        elif kind == "similar word":
            neighbors = process.extract(
                pronunciations[0], phones, scorer=Levenshtein.distance, score_cutoff=1, limit=None
            )
            candidates = [common_words[neighbor] for *_, neighbor in neighbors]
        if candidates := [w for w in candidates if set(dictionary[w]).isdisjoint(pronunciations)]:
            return " ".join([*words[:index], rng.choice(candidates), *words[index + 1 :]])
    return None


def read_table(path):
    with path.open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def load_torgo(data, split):
    """Yield (group, text, clip). Folds 0 and 1 are for tuning."""
    for row in read_table(data / "torgo_reference.csv"):
        if (row["fold"] in "01") == (split == "tuning"):
            group = "TORGO controls" if "C" in row["speaker"] else "TORGO dysarthric"
            yield group, row["text"], dy.audio.conform(dy.audio.read(data / row["audio"]))


def load_sentences(data, split):
    """Yield (group, text, clip) of real speech. ARCTIC and LibriSpeech also split by speaker."""
    is_tuning = split == "tuning"
    prompts = re.findall(r'(arctic_a\d+) "(.*)"', (data / "arctic" / "cmuarctic.data").read_text())
    speaker, prompts = ("bdl", prompts[:50]) if is_tuning else ("slt", prompts[50:100])
    for name, text in prompts:
        clip = dy.audio.read(data / "arctic" / speaker / f"{name}.flac")
        yield "ARCTIC", dy.text.normalize(text), dy.audio.conform(clip)
    librispeech = dy.load_corpus(data / "LibriSpeech")
    speakers = sorted(librispeech.speakers)[not is_tuning :: 2]
    for utterance in librispeech.filter(lambda u: u.speaker in speakers):
        if len((text := dy.text.normalize(utterance.text)).split()) <= MAX_SENTENCE_WORDS:
            yield "LibriSpeech", text, dy.audio.conform(utterance.load())
    yield from (item for item in load_torgo(data, split) if " " in item[1])


@cache
def load_voice(name):
    return Voice(name, {"unmute": "AH0 N M Y UW1 T"})


def synthesize_groups(split, disk_cache):
    """Yield {text: clip} for each command group in each voice."""
    for voice in VOICES:
        for texts in COMMAND_GROUPS[split]:
            yield {
                text: disk_cache.compute(
                    f"{voice} {text}".encode(),
                    lambda voice=voice, text=text: dy.audio.conform(load_voice(voice)(text)),
                )
                for text in texts
            }


def generate_text_trials(data, split, disk_cache):
    """Yield (group, kind, entry, clip), where the kind "true" means that the entry was spoken."""
    rng = random.Random(0)
    for group, text, clip in load_sentences(data, split):
        yield group, "true", text, clip
        for kind in EDIT_KINDS:
            if entry := edit_text(text, kind, rng):
                yield group, kind, entry, clip
    for clips in synthesize_groups(split, disk_cache):
        for entry, text in itertools.product(clips, repeat=2):
            if (distance := Levenshtein.distance(entry.split(), text.split())) <= 1:
                yield "synthetic commands", "one word" if distance else "true", entry, clips[text]


def generate_example_trials(data, split, disk_cache):
    """Yield (group, entry, example clips, true clips, near-miss clips)."""
    rng = np.random.default_rng(0)
    for clips in synthesize_groups(split, disk_cache):
        (entry, clip), *others = clips.items()
        others = [other for _, other in others]
        examples = [change_tempo(clip, tempo) for tempo in (0.85, 1.15)]
        yield "synthetic commands", entry, examples, [clip], others
        takes = [simulate_dysarthria(take, 0.4, rng) for take in (clip, clip, clip, *others)]
        yield "synthetic commands, simulated dysarthria", entry, takes[:2], takes[2:3], takes[3:]
    names = dy.text.normalize("0 1 2 3 4 5 6 7 8 9").split()
    speakers = sorted({path.stem.split("_")[1] for path in (data / "digits").glob("*.wav")})
    for speaker in speakers[split != "tuning" :: 2] * 3:
        a, b, c, extra = rng.permutation(10)[:4]
        strings = [(a, b, c)] * 4 + [(a, extra, c), (a, b, extra), (extra, a, b, c), (a, c)]
        takes = [splice_digits(data, speaker, s, take) for take, s in enumerate(strings)]
        entry = " ".join(names[digit] for digit in (a, b, c))
        yield "spliced digits, 8 kHz", entry, takes[:2], takes[2:4], takes[4:]


def splice_digits(data, speaker, digits, take):
    paths = (data / "digits" / f"{digit}_{speaker}_{take}.wav" for digit in digits)
    clips = [dy.audio.conform(dy.audio.read(path)) for path in paths]
    return dy.Signal(np.concatenate([np.pad(clip.data, 800) for clip in clips]), clips[0].rate)


def build_corpus(takes):
    """From (text, clip) pairs of one speaker."""
    return dy.Corpus(
        tuple(
            dy.Utterance(str(index), "speaker", text, str(index), {"audio": lambda c=clip: c})
            for index, (text, clip) in enumerate(takes)
        )
    )


def load_encoder(disk_cache):
    ear = dy.commands.Ear(device="cpu")
    ear.hear = disk_cache.wrap_model("commands", ear.hear)
    return ear


def score_trial(group, kind, entry, hypothesis):
    """Yield (metric, success) for each metric that the trial counts in."""
    if kind == "true":
        yield f"{group}: true entries accepted", hypothesis == entry
        return
    yield f"{group}: near misses rejected", not hypothesis
    if kind in EDIT_KINDS and group != "TORGO dysarthric":
        yield "clear real speech: near misses rejected", not hypothesis
        yield f"clear real speech: near misses rejected, {kind}", not hypothesis


def measure_words(data, split, disk_cache):
    recognizer = dy.load_recognizer(preset="fast", words=data / "torgo_words.txt", device="cpu")
    compute_emissions = disk_cache.wrap_model("words", recognizer.emissions)
    for group, kind, entry, clip in generate_text_trials(data, split, disk_cache):
        decoder = dy.decoding.GrammarDecoder([entry], recognizer.decoder.lexicon)
        yield from score_trial(group, kind, entry, decoder(*compute_emissions([clip])).text)
    for group, text, clip in load_torgo(data, split):
        if " " not in text:
            hypothesis = recognizer.decoder(*compute_emissions([clip])).text
            yield f"{group}: single words correct", hypothesis == text


def measure_commands(data, split, disk_cache):
    ear = load_encoder(disk_cache)
    for group, kind, entry, clip in generate_text_trials(data, split, disk_cache):
        commands = dy.commands.enroll(words=[entry], model=ear)
        yield from score_trial(group, kind, entry, commands.transcribe(clip).text)
    for group, entry, examples, *tests in generate_example_trials(data, split, disk_cache):
        commands = dy.commands.enroll(build_corpus((entry, clip) for clip in examples), model=ear)
        for kind, clips in zip(("true", "one word"), tests, strict=True):
            for transcript in commands.transcribe(clips):
                yield from score_trial(f"two examples, {group}", kind, entry, transcript.text)


def measure_trials(data, split, disk_cache):
    ear = load_encoder(disk_cache)
    references = {row["audio"]: row for row in read_table(data / "torgo_reference.csv")}
    for row in read_table(data / "torgo_command_trials.csv"):
        if (references[row["audio"]]["fold"] in "01") == (split == "tuning"):
            paths = row["examples"].split()
            takes = [(references[path]["text"], dy.audio.read(data / path)) for path in paths]
            for name, commands in {
                "one example": dy.commands.enroll(build_corpus(takes), model=ear),
                "text alone": dy.commands.enroll(words=[text for text, _ in takes], model=ear),
            }.items():
                hypothesis = commands.transcribe(data / row["audio"]).text
                yield f"{name}: correct", hypothesis == row["text"]
                yield f"{name}: wrong command", hypothesis not in ("", row["text"])


def main():
    jobs = {"words": measure_words, "commands": measure_commands, "trials": measure_trials}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("job", choices=jobs)
    parser.add_argument("--split", choices=COMMAND_GROUPS, default="held-out")
    parser.add_argument("--cache", type=Path, help="keep model outputs here between runs")
    arguments = parser.parse_args()
    results = defaultdict(list)
    with tempfile.TemporaryDirectory() as temporary_directory:
        disk_cache = DiskCache(arguments.cache or Path(temporary_directory))
        for metric, success in jobs[arguments.job](arguments.data, arguments.split, disk_cache):
            results[metric].append(success)
    for metric, values in sorted(results.items()):
        print(f"{metric}: {sum(values)} of {len(values)} ({np.mean(values):.1%})")


if __name__ == "__main__":
    main()
