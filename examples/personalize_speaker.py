"""Make a profile for one speaker, save it, and transcribe with it.

python examples/personalize_speaker.py [CORPUS PROFILE]

Without arguments it uses five synthetic demo clips, which show the steps and nothing more.
"""

import sys
import tempfile

import dysarthric as dy

with tempfile.TemporaryDirectory() as scratch:
    if len(sys.argv) > 2:
        corpus, folder, recipe = dy.load_corpus(sys.argv[1]), sys.argv[2], dy.Recipe()
    else:
        demo = dy.datasets.demo.load()
        corpus, folder = demo.where(speaker=demo.speakers[1]), scratch
        recipe = dy.Recipe(members=1, epochs=1)

    personal = dy.personalize(dy.load_recognizer(), corpus, recipe=recipe)
    print(personal.report, end="\n\n")
    personal.save(folder)

    print(dy.load_recognizer(folder).transcribe(corpus[0]).text)
