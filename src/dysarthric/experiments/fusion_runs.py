"""Audio alone against three ways of adding a second stream, in quiet, noise and bad video."""

import gc
from collections.abc import Mapping, Sequence
from dataclasses import replace
from os import PathLike
from typing import TYPE_CHECKING

import numpy as np

from dysarthric import audio, ema, storage, video
from dysarthric.augmentation.noise import SNR
from dysarthric.corpus import Corpus, Utterance, original, require_some
from dysarthric.datasets.splits import Split
from dysarthric.emissions import Vocabulary
from dysarthric.errors import DysarthricError, FileError
from dysarthric.experiments import targets
from dysarthric.experiments.ablations.division import Division
from dysarthric.experiments.evaluation import Evaluation
from dysarthric.experiments.files import (
    EVALUATION_FILES,
    SUMMARY_FILES,
    lock_output,
    remove_stale,
    summary_files,
)
from dysarthric.experiments.fusion_result import Fusion
from dysarthric.experiments.transcribing import Progress, evaluate
from dysarthric.fusion.recipe import LIPS, RECORD, SYSTEMS, WEIGHTS, Recipe, source_of
from dysarthric.reports.paths import last_part
from dysarthric.signal import Floats
from dysarthric.text import normalize

if TYPE_CHECKING:
    from dysarthric.decoding.supplied import Lines
    from dysarthric.fusion.inputs import Clip

CONDITIONS = ("clean", "noisy", "spoiled", "noisy-spoiled")
MODELS = "models"

_SPLITS = ("prompts", "takes", "days")


@lock_output
def fusion(
    corpus: Corpus,
    recipe: Recipe | None = None,
    *,
    out: str | PathLike[str],
    split: str | Mapping[str, Sequence[str]] = "prompts",
    words: "Lines | None" = None,
    lm: str | PathLike[str] | None = None,
    noise: str | PathLike[str] | None = None,
    snr_db: float = 0.0,
    device: str | None = None,
    overwrite: bool = False,
    progress: Progress | None = None,
) -> Fusion:
    """Train the audio-only, concatenated, gated and Bayesian gated systems, and compare them.

    The same call resumes an interrupted run.

    Args:
        corpus: Controls are only trained on, unless there is no one else.
        recipe: By default the paper's speaker-dependent network, on the stream that is there.
        out: A folder for ``results.json``, ``report.html``, each system in ``models``, and its
            evaluation in each condition's folder.
        split: Hold out a fifth of the ``prompts`` or ``takes``, each speaker's last of the
            ``days``, or one label's values, such as ``{"block": ["B2"]}``.
        words: A word list or grammar. Without it or ``lm``, a 4-gram of the training texts decodes.
        lm: An ARPA file.
        noise: A recording to add in the noisy conditions. By default, babble of test clips.
        snr_db: How far the noise is below the speech.
        device: ``cpu``, ``cuda`` or ``cuda:N``. The default is CUDA if there is one.
        overwrite: Replace earlier results, or an unfinished run with other settings.
        progress: Called with the percentage done, and 100.

    Raises:
        DysarthricError: The corpus, an option or the folder cannot be used.
    """
    from dysarthric.decoding import Grammar
    from dysarthric.fusion import FusionRecognizer, Trainer, inputs
    from dysarthric.fusion.decoders import build_decoder
    from dysarthric.fusion.learning import written

    recipe, folder = (recipe or Recipe()).settled(corpus), storage.expand_home(out)
    SNR.check(snr_db)
    sound = None if noise is None else audio.read(noise).data
    if noise is not None and sound is not None and not np.ptp(sound):
        raise FileError(noise, "the noise is silent")
    (train, test), description = _divided(_joined(corpus, recipe), split, recipe.seed)
    words = None if words is None else Grammar.of(words)
    texts = [written(utterance.text, recipe) for utterance in train]
    letters = sorted(set("".join(texts)) - {" "})
    build_decoder(Vocabulary(("", " ", *letters), 0), recipe, texts, words=words, lm=lm)
    files = [f"{c}/{s}/{name}" for c in CONDITIONS for s in SYSTEMS for name in EVALUATION_FILES]
    files += [f"{MODELS}/{system}/{name}" for system in SYSTEMS for name in (RECORD, WEIGHTS)]
    storage.claim(folder, [*SUMMARY_FILES, *files], overwrite=overwrite)

    clips, unusable = inputs.read_all(test, recipe, None)
    require_some(clips, unusable, "tested")
    trainer = Trainer(
        train,
        recipe,
        folder=folder,
        overwrite=overwrite,
        device=device,
        systems=len(SYSTEMS),
        progress=progress,
    )
    unusable += inputs.arrange_all(clips, trainer.layout)
    require_some(clips, unusable, "tested")
    test, conditions = test.containing(clips), _conditions(clips, sound, snr_db, recipe.seed)
    scores: dict[str, dict[str, Evaluation]] = {condition: {} for condition in conditions}
    made: dict[str, bytes] = {}
    for system in SYSTEMS:
        model = trainer.train(system)
        made |= {f"{MODELS}/{system}/{name}": data for name, data in model.files().items()}
        recognizer = FusionRecognizer(model, words=words, forced_choice=True, lm=lm)
        for condition, altered in conditions.items():
            recognizer.read = altered.__getitem__
            scored = evaluate(recognizer, test)
            settings = {**scored.protocol.settings, "condition": condition}
            protocol = replace(scored.protocol, settings=settings)
            scored = Evaluation(scored.rows, protocol, scored.skipped, unusable, scored.overlaps)
            made |= {f"{condition}/{system}/{name}": data for name, data in scored.files().items()}
            scores[condition][system] = scored
        gc.collect()  # Networks hold reference cycles.

    source = "babble of six test clips" if noise is None else last_part(str(noise))
    faces = {}
    if recipe.stream == LIPS and trainer.faces:
        faces = {"training": trainer.faces, "test": inputs.Faces.of(clips.values())}
    facts = {"Protocol": description, "Noise": f"{source}, at {snr_db:g} dB"}
    skipped = [*corpus.skipped, *model.skipped, *unusable]
    result = Fusion(scores, recipe, facts, faces, skipped, trainer.seconds)
    made |= summary_files(result.page(), result.to_dict())
    storage.write_files(folder, made, overwrite=overwrite)
    if overwrite:
        remove_stale(folder, (name for name in files if name not in made))
    trainer.finish()
    return result


def _joined(corpus: Corpus, recipe: Recipe) -> Corpus:
    """Microphones beside one video or track file become one take, which no split separates."""
    first: dict[object, str] = {}
    same: dict[str, str] = {}
    for utterance in corpus:
        source = source_of(original(utterance), recipe.stream)
        if isinstance(source, video.MouthFile | ema.TrackFile):
            take = same.get(utterance.take, utterance.take)
            key = source.path.resolve(), source.span[:2], normalize(utterance.text)
            same[utterance.take] = first.setdefault(key, take)
    return corpus.containing(replace(u, take=same.get(u.take, u.take)) for u in corpus)


def _divided(
    corpus: Corpus, split: str | Mapping[str, Sequence[str]], seed: int
) -> tuple[Split, str]:
    speakers = (targets.dysarthric(corpus) or corpus).speakers
    if isinstance(split, str) and split in _SPLITS:
        division = Division(split, seed=seed, speakers=speakers)
    elif isinstance(split, Mapping) and len(split) == 1:
        ((label, values),) = split.items()
        held_out = (values,) if isinstance(values, str) else tuple(values)
        division = Division(label=label, test=held_out, speakers=speakers)
    else:
        raise DysarthricError(
            f"cannot split by {split!r}; give {', '.join(_SPLITS)}, or a label and its test values"
        )
    (fold,), _, description = division.apply(corpus)
    if not fold.train:
        raise DysarthricError("the split leaves nothing to train on")
    return fold, description


def _conditions(
    clips: "Mapping[Utterance, Clip]", noise: Floats | None, snr_db: float, seed: int
) -> "dict[str, dict[Utterance, Clip]]":
    """The test clips in each condition. Pitch has no spoiled ones, as it comes from the audio."""
    from dysarthric.fusion import spoiling

    rng, clean = np.random.default_rng(seed), list(clips.values())
    # One clip a take, so that a take's other microphones are not its babble.
    by_take = {utterance.take: clip for utterance, clip in clips.items()}
    voices, places = list(by_take.values()), {take: at for at, take in enumerate(by_take)}
    noisy = []
    for utterance, clip in clips.items():
        at = places[utterance.take]
        others = voices[:at] + voices[at + 1 :] or voices
        added = spoiling.babble(others, len(clip.audio), rng) if noise is None else noise
        noisy.append(spoiling.noisy(clip, added, snr_db, rng))
    versions = [clean, noisy]
    if clean[0].other is not None:
        spoiled = [spoiling.spoiled(clip, rng) for clip in clean]
        both = [bad._replace(audio=loud.audio) for bad, loud in zip(spoiled, noisy, strict=True)]
        versions += [spoiled, both]
    named = zip(CONDITIONS, versions, strict=False)
    return {name: dict(zip(clips, version, strict=True)) for name, version in named}
