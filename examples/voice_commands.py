"""Enrol two commands and listen for them in a stream, all from the synthetic demo clips."""

from dataclasses import replace

import numpy as np

import dysarthric as dy

clips = dy.datasets.demo.load()
takes = clips.where(
    speaker=["synthetic-unaltered", "synthetic-blur-1"], text=["Pillow.", "Breakfast."]
)
commands = dy.commands.enroll(takes.containing(replace(u, speaker="demo") for u in takes))
for warning in commands.warnings:
    print(warning)

listener = dy.commands.Listener(commands)
listener.on(None, print)
pause = np.zeros(3 * 16_000, np.float32)
for utterance in clips.where(speaker="synthetic-blur-2"):
    print("Said:", utterance.text)
    listener.feed(np.concatenate([utterance.load().data, pause]))
