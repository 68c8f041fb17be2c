"""The jobs' inputs. Each method takes a size, and gives the names that a job's programs may use.

Real speech comes only from what no setting was chosen on: TORGO's folds 2 to 4, ARCTIC's
sentences 81 to 100, and the GRID sentences that ``experiment fusion`` holds out. A smaller input is
the start of a larger one. Where the recordings run out they come again, quieter and under new ids.
"""

import csv
import os
import random
import tarfile
import threading
from collections import Counter
from functools import cached_property, partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from itertools import cycle, islice

import numpy as np
import soundfile

import dysarthric as dy
from dysarthric.tables import format_csv

RATE = 16_000
_LABELS = ("text", "speaker", "severity")
_PAUSE_SECONDS = 3


class Inputs:
    """Builds them under ``folder``, and reuses the audio and the models that are already there."""

    def __init__(self, data, folder):
        self.data, self.folder = data, folder
        folder.mkdir(parents=True, exist_ok=True)

    def nothing(self, _):
        return {}

    def demo(self, count):
        return {"count": count}

    def demo_clip(self, _):
        clip = dy.datasets.demo.load()[0]
        return {"files": [str(clip.path)], "texts": [dy.text.normalize(clip.text)]}

    def clips(self, count):
        return self._corpus("clips", self._held_out, count)

    def words(self, count):
        single = [row for row in self._held_out if " " not in row["text"]]
        return self._corpus("words", single, count) | {"words": str(self.data / "torgo_words.txt")}

    def speaker(self, count):
        return self._corpus("speaker", self._said_by("F03"), count)

    def pair(self, count):
        """A dysarthric speaker's and a control's words, in turn."""
        both = zip(self._words_of("F03"), self._words_of("FC03"), strict=False)
        return self._corpus("pair", [row for rows in both for row in rows], count)

    def commands(self, count):
        """One speaker's takes of ``count`` phrases, three of each."""
        phrases = list({row["text"]: row for row in self._words_of("F03")}.values())
        if count > len(phrases):
            raise ValueError(f"the speaker has only {len(phrases)} words")
        return self._corpus("commands", phrases[:count], 3 * count) | {"phrases": count}

    def repeated_words(self, count):
        """The words that one speaker really said more than once."""
        own = self._words_of("F03")
        commonest = Counter(row["text"] for row in own).most_common()
        rows = [row for text, _ in commonest for row in own if row["text"] == text]
        return self._corpus("repeated", rows, count)

    def spoken_commands(self, count):
        """Ten commands' profile, and a speaker's words in which only some are commands."""
        enrolled, profile = self.commands(10), self.folder / "command-profile"
        if not profile.exists():
            dy.commands.enroll(dy.load_corpus(enrolled["corpus"])).save(profile)
        known = {"profile": str(profile), "phrases": sorted(set(enrolled["texts"]))}
        return self._corpus("spoken", self._words_of("F03"), count) | known

    def command_stream(self, seconds):
        known = self.spoken_commands(1)
        stream = self._joined("command-stream", self._words_of("F03"), seconds, _PAUSE_SECONDS)
        return stream | {name: known[name] for name in ("profile", "phrases")}

    def dictation(self, seconds):
        return self._joined("dictation", self._said_by("F03"), seconds, _PAUSE_SECONDS)

    def long_file(self, seconds):
        return self._joined("long", self._held_out, seconds, 0)

    def transcripts(self, count):
        """Three systems' tables: the stock model's real output, and that with words left out."""
        rng, tables = random.Random(0), []
        for system, lost in enumerate((0, 0.1, 0.2)):
            rows = []
            for at, row in enumerate(islice(cycle(self._held_out), count)):
                heard = [w for w in row["wav2vec2_base_960h"].split() if rng.random() >= lost]
                rows.append([at, *map(row.get, _LABELS), " ".join(heard)])
            tables.append(path := self.folder / f"system{system}-{count}.csv")
            path.write_bytes(format_csv(["id", "reference", *_LABELS[1:], "hypothesis"], rows))
        return {"table": str(tables[0]), "tables": list(map(str, tables)), "count": count}

    def torgo_tree(self, count):
        """TORGO's layout, with made-up prompts and links to one silent file."""
        root, clip = self.folder / f"tree-{count}", self.folder / "silence.wav"
        if not root.exists():
            soundfile.write(clip, np.zeros(RATE), RATE)
            for number in range(count // 2):
                visit = root / f"M0{number % 5 + 1}" / f"Session{number % 3 + 1}"
                _add_take(visit, number, f"Word number {number}.", clip, "headMic", "arrayMic")
        return {"corpus": str(root), "count": count}

    def archive(self, count):
        """TORGO's archive F, on a server of our own."""
        clips, path = self.clips(count), self.folder / f"mirror-{count}" / "F.tar.bz2"
        if not path.exists():
            speaker = path.parent / "F01"
            for number, take in enumerate(zip(clips["texts"], clips["files"], strict=True)):
                _add_take(speaker / "Session1", number, *take, "headMic")
            with tarfile.open(path, "w:bz2", dereference=True) as archive:
                archive.add(speaker, speaker.name)
        return clips | {"url": f"{self._mirror}/{path.parent.name}"}

    def takes(self, count):
        prompts = self.folder / f"prompts-{count}.txt"
        texts = list(dict.fromkeys(row["text"] for row in self._held_out))
        texts = [f"{text} {at}" for at, text in enumerate(islice(cycle(texts), count))]
        prompts.write_text("\n".join(texts))
        return self.clips(count) | {"prompts": str(prompts), "texts": texts}

    def voices(self, count):
        source, target = (self._corpus(name, self._arctic(name), count) for name in ("bdl", "slt"))
        return source | {"target": target["corpus"], "target_files": target["files"]}

    def converter(self, count):
        model, voices = self.folder / "converter", self.voices(2)
        if not (model / "converter.json").exists():
            sides = map(dy.conversion.load_voice, (voices["corpus"], voices["target"]))
            recipe = dy.conversion.ConversionRecipe("small", steps=2)
            dy.conversion.train(*sides, model, recipe=recipe)
        return self._corpus("bdl", self._arctic("bdl"), count) | {"model": str(model)}

    def videos(self, count):
        """There are 60, and they are not repeated."""
        rows = []
        for path in sorted((self.data / "grid" / "s1").iterdir()):
            said = (self.data / "grid/alignments" / f"{path.stem}.align").read_text().split()[2::3]
            rows.append([path, " ".join(w for w in said if w not in ("sil", "sp")), "s1"])
        whole, table = self.folder / "grid.csv", self.folder / f"videos-{count}.csv"
        whole.write_bytes(format_csv(["audio", "text", "speaker"], rows))
        test = dy.datasets.splits.by_prompt(dy.load_corpus(whole)).test
        if count > len(test):
            raise ValueError(f"only {len(test)} videos are held out")
        rows = [[each.path, each.text, each.speaker] for each in test[:count]]
        table.write_bytes(format_csv(["audio", "text", "speaker"], rows))
        return {"corpus": str(table), "files": [str(row[0]) for row in rows], "count": count}

    def lip_model(self, count):
        model = self.folder / "lip-model"
        if not (model / "fusion.json").exists():
            corpus = dy.load_corpus(self.videos(2)["corpus"])
            dy.fusion.train(corpus, dy.fusion.Recipe(epochs=1), out=model)
        return self.videos(count) | {"model": str(model)}

    def tracks(self, count):
        """Two synthetic voices with articulator tracks."""
        import inversion

        table = self.folder / f"tracks-{count}" / "synthetic.csv"
        if not table.exists():
            inversion.write_corpus(table.parent, inversion.CLINIC, [0, 0.5], count // 2, seed=99)
        files = sorted(map(str, table.parent.glob("*.wav")))
        return {"corpus": str(table), "files": files, "count": len(files)}

    def inverter(self, count):
        model = self.folder / "inverter"
        if not (model / "inverter.json").exists():
            corpus = dy.load_corpus(self.tracks(6)["corpus"], needs_texts=False)
            dy.inversion.train(corpus, model, recipe=dy.inversion.InversionRecipe(steps=3))
        return self.tracks(count) | {"model": str(model)}

    def plan(self, count):
        plan, clips = self.folder / f"plan-{count}.toml", self.pair(count)
        variants = "[variants.stock]\n[variants.wiener]\nenhancement = 'wiener'\n"
        plan.write_text(f"corpus = '{clips['corpus']}'\n{variants}")
        return clips | {"plan": str(plan)}

    @cached_property
    def _held_out(self):
        with (self.data / "torgo_reference.csv").open(newline="") as table:
            rows = [row for row in csv.DictReader(table) if int(row["fold"]) >= 2]
        severities = {u.speaker: u.severity for u in dy.load_corpus(self.data / "torgo")}
        random.Random(0).shuffle(rows)
        return [row | {"severity": severities[row["speaker"]]} for row in rows]

    @cached_property
    def _mirror(self):
        class Quiet(SimpleHTTPRequestHandler):
            def log_message(self, *_):
                pass

        server = ThreadingHTTPServer(("127.0.0.1", 0), partial(Quiet, directory=self.folder))
        threading.Thread(target=server.serve_forever, daemon=True).start()
        return f"http://127.0.0.1:{server.server_port}"

    def _said_by(self, speaker):
        return [row for row in self._held_out if row["speaker"] == speaker]

    def _words_of(self, speaker):
        return [row for row in self._said_by(speaker) if " " not in row["text"]]

    def _arctic(self, speaker):
        paths = sorted((self.data / "arctic" / speaker).iterdir())[80:]
        return [{"audio": path, "text": path.stem, "speaker": speaker} for path in paths]

    def _samples(self, rows, at):
        lap, place = divmod(at, len(rows))
        return dy.audio.read(self.data / rows[place]["audio"]).data * 0.99**lap

    def _corpus(self, name, rows, count):
        """WAV files and their table."""
        files = [self.folder / name / f"{at:05}-{len(rows)}.wav" for at in range(count)]
        files[0].parent.mkdir(exist_ok=True)
        for at, path in enumerate(files):
            if not path.exists():
                soundfile.write(path, self._samples(rows, at), RATE)
        listed = [[p, *map(row.get, _LABELS)] for p, row in zip(files, cycle(rows), strict=False)]
        table = self.folder / f"{name}-{count}.csv"
        table.write_bytes(format_csv(["audio", *_LABELS], listed))
        return {
            "corpus": str(table),
            "files": list(map(str, files)),
            "texts": [row[1] for row in listed],
            "count": count,
            "amount": sum(path.stat().st_size for path in files),
        }

    def _joined(self, name, rows, seconds, pause_seconds):
        """One file of whole clips, with faint noise between them and up to the end."""
        rng, texts, start = np.random.default_rng(0), [], 0
        stream = 1e-3 * rng.standard_normal(seconds * RATE, np.float32)
        while start + len(clip := self._samples(rows, len(texts))) <= len(stream):
            stream[start : start + len(clip)] = clip
            start += len(clip) + pause_seconds * RATE
            texts.append(rows[len(texts) % len(rows)]["text"])
        soundfile.write(path := self.folder / f"{name}-{seconds}.wav", stream, RATE)
        return {"file": str(path), "texts": texts}


def _add_take(visit, number, text, clip, *microphones):
    for name in ("prompts", *(f"wav_{each}" for each in microphones)):
        (visit / name).mkdir(parents=True, exist_ok=True)
    (visit / "prompts" / f"{number:04}.txt").write_text(text)
    for each in microphones:
        os.link(clip, visit / f"wav_{each}" / f"{number:04}.wav")
