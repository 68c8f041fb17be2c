"""The small converter from ARCTIC's bdl to slt, on sentences that neither side trained on.

    python benchmarks/conversion.py DATA OUT

OUT gets the converter, unless it already holds one. Settings were chosen on sentences 1 to 80.
"""

import re
import sys
from dataclasses import replace
from pathlib import Path

import dysarthric as dy
from dysarthric import conversion
from dysarthric.corpus import transformed
from dysarthric.experiments import voice_distance

SOURCE, TARGET, TEST = slice(0, 40), slice(40, 80), slice(80, 100)


def main(data, out):
    prompts = dict(re.findall(r'(\w+) "(.*)"', (data / "arctic/cmuarctic.data").read_text()))
    bdl, slt = (conversion.load_voice(data / "arctic" / name) for name in ("bdl", "slt"))
    if not (out / "converter.json").exists():
        print(conversion.train(bdl[SOURCE], slt[TARGET], out, device="cpu", notify=print))
    converter, recognizer = conversion.Converter.load(out), dy.load_recognizer()
    test = bdl.containing(replace(u, text=prompts[u.path.stem]) for u in bdl[TEST])
    systems = {
        "unconverted": lambda audio: audio,
        "WORLD alone": dy.features.world.resynthesize,
        "mean and variance": converter.statistics_only(),
        "CycleGAN-VC2": converter,
        "at full strength": replace(converter, strength=1.0),
    }
    versions = {
        name: test.containing(transformed(u, f) for u in test) for name, f in systems.items()
    }
    for name, distance in voice_distance.distances(versions, dict(enumerate(slt[TEST]))).items():
        heard = [transcript.text for transcript in recognizer.transcribe(versions[name])]
        wer = dy.metrics.wer([u.text for u in test], heard)
        print(f"{name:20}MCD {distance.mcd:.2f} dB  MSD {distance.msd:.2f} dB  WER {wer:.1%}")


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
