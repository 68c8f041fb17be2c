"""The thesis's experiment 6: voice conversion, beside the plain methods that it has to beat."""

from collections.abc import Callable, Mapping
from dataclasses import asdict, replace
from functools import partial
from os import PathLike
from typing import Any

from dysarthric.adaptation.recipe import Recipe
from dysarthric.audio import SPEECH_RATE, conform
from dysarthric.augmentation import change_tempo
from dysarthric.conversion.recipe import ConversionRecipe
from dysarthric.corpus import Corpus, Utterance
from dysarthric.datasets.splits import Split
from dysarthric.defaults import DEFAULT_MODEL, PROTOCOL_PRESET
from dysarthric.errors import DysarthricError
from dysarthric.experiments import thesis, voice_distance
from dysarthric.experiments.conversion_result import (
    ALONE,
    CONDITIONS,
    CONVERTED,
    ORIGINAL,
    UNCONVERTED,
    Conversion,
)
from dysarthric.experiments.conversion_runs import ConversionRuns
from dysarthric.experiments.files import lock_output
from dysarthric.experiments.outcome import listed
from dysarthric.experiments.runs import System
from dysarthric.experiments.transcribing import Progress
from dysarthric.experiments.voice_pair import VoicePair
from dysarthric.features import world
from dysarthric.reports.spectrogram import Spectrograms
from dysarthric.reports.table import plural
from dysarthric.signal import Signal
from dysarthric.text import normalize

_SHOWN_TAKES, _SHOWN_SECONDS = 3, 20


@lock_output
def conversion(
    corpus: Corpus,
    *,
    out: str | PathLike[str],
    model: str | PathLike[str] = DEFAULT_MODEL,
    speaker: str | None = None,
    control: str | None = None,
    converter_recipe: ConversionRecipe | None = None,
    finetune: bool = True,
    recipe: Recipe | None = None,
    split: Split | None = None,
    preset: str = PROTOCOL_PRESET,
    language: str | None = None,
    device: str | None = None,
    include_audio: bool = False,
    overwrite: bool = False,
    progress: Progress | None = None,
    notify: Callable[[str], None] | None = None,
) -> Conversion:
    """Score one speaker's converted speech, and fine-tune with a control's converted to theirs.

    No test take, and no reading of a test prompt, reaches any training or the tempo factor. The
    same call resumes an interrupted run.

    Args:
        corpus: The recordings and their texts.
        out: A folder for ``results.json``, ``report.html`` and ``runs``.
        model: A hub name or a model folder, to score with and to fine-tune.
        speaker: By default the most severe.
        control: By default TORGO's of the same sex and number, or else the control who shares
            the most prompts.
        converter_recipe: How the converter is trained. Its seed also draws the test prompts.
        finetune: Also run the three fine-tunings.
        recipe: For each fine-tuning. Unless it says otherwise, each has one member.
        split: Train on its ``train``, less the test prompts, and score the speaker in its
            ``test``, instead of dividing ``corpus``.
        preset: For every evaluation.
        language: The one spoken, such as ``"en"``. By default the one that the model names.
        device: ``cpu``, ``cuda`` or ``cuda:N``. The default is CUDA if there is one.
        include_audio: Add players to the report, and keep the synthetic speech. Both are health
            data.
        overwrite: Replace earlier results, or an unfinished run with other settings.
        progress: Called with the percentage done, and 100.
        notify: Called with lines that name the pair, the converter's size and its time.

    Raises:
        DysarthricError: The corpus, the options or the folder cannot be used.
    """
    # Stretching is one of the conditions, so the recogniser must not do it as well.
    system, recipe = System(model, preset, language, device, match_tempo=False), recipe or Recipe()
    converter_recipe = converter_recipe or ConversionRecipe()
    # The default number of members depends on the amount of speech, which differs between rows.
    recipe = replace(recipe, members=recipe.members or 1)
    if finetune and (recipe.reptile or recipe.adversarial):
        raise DysarthricError("Reptile and adversarial training need more than the speaker alone")
    converter_recipe.schedule()
    # This fails now, rather than after the first evaluation, if the vocoder is not installed.
    world.analyze(Signal([0], SPEECH_RATE), converter_recipe.coefficients)
    pair = VoicePair.of(corpus, speaker, control, split, converter_recipe.seed)
    system.check([recipe] if finetune else [])
    recipes: dict[str, Any] = {"the converter": converter_recipe}
    runs = ConversionRuns(
        out,
        system,
        recipes | ({"the fine-tuning": recipe} if finetune else {}),
        [pair.train, pair.test, pair.control_train, pair.control_test],
        count=2 * len(CONDITIONS) + 4 * finetune,
        overwrite=overwrite,
        progress=progress,
    )
    facts = _design(pair, recipe if finetune else None)
    if notify:
        notify(f"{facts['Speakers']} {facts['Tempo']}")

    versions, evaluations = {ORIGINAL: pair.test}, {ORIGINAL: runs.start(pair.test, ORIGINAL)}
    converter, record = runs.converter(pair, converter_recipe, notify)
    faster = partial(_stretched, factor=pair.tempo)
    for name, source, transform in (
        ("resynthesis", ORIGINAL, world.resynthesize),
        ("stretching", ORIGINAL, faster),
        ("statistics", ORIGINAL, converter.statistics_only()),
        ("conversion", ORIGINAL, converter),
        # Stretching comes second, since the converter learned from speech at its own pace.
        ("stretching-conversion", "conversion", faster),
    ):
        versions[name] = runs.synthesize(name, versions[source], transform)
        evaluations[name] = runs.start(versions[name], name)

    tuned = {}
    if finetune:
        back = converter.reversed()
        synthetic = runs.synthesize(
            CONVERTED, pair.control_train, lambda clip: _stretched(back(clip), 1 / pair.tempo)
        )
        for name, added in {
            ALONE: (),
            UNCONVERTED: pair.control_train,
            CONVERTED: synthetic,
        }.items():
            train = pair.train.containing([*pair.train, *added])
            tuned[name] = runs.finetune(
                name, train, pair.test, recipe, keep=False, validate_on=pair.train.speakers
            )

    references = voice_distance.readings(pair.test, pair.control_test)
    distances = voice_distance.distances(versions, references)
    spectrograms = _spectrograms(versions, references, include_audio)
    facts["Converter"] = listed(record["settings"])
    result = Conversion(pair, evaluations, distances, tuned, record, facts, spectrograms)
    if not include_audio:
        runs.discard_speech()
    runs.finish(result, {})
    return result


def _stretched(clip: Signal, factor: float) -> Signal:
    return change_tempo(conform(clip), factor)


def _spectrograms(
    versions: Mapping[str, Corpus], references: Mapping[int, Utterance], include_audio: bool
) -> list[Spectrograms]:
    """The first takes of different prompts, whatever their scores; those with a reading first."""
    test, shown = versions[ORIGINAL], dict[str, Spectrograms]()
    for at in sorted(range(len(test)), key=lambda at: at not in references):
        if (prompt := normalize(test[at].text)) in shown:
            continue
        chosen = {
            CONDITIONS[name] + ("" if name == ORIGINAL else " (synthetic)"): version[at]
            for name, version in versions.items()
        }
        chosen |= {"The control's own reading": references[at]} if at in references else {}
        clips = {label: _opening(utterance.load()) for label, utterance in chosen.items()}
        shown[prompt] = Spectrograms.of(f"“{test[at].text}”", clips, include_audio=include_audio)
        if len(shown) == _SHOWN_TAKES:
            break
    return list(shown.values())


def _opening(clip: Signal) -> Signal:
    return Signal(clip.data[: round(_SHOWN_SECONDS * clip.rate)], clip.rate)


def _design(pair: VoicePair, recipe: Recipe | None) -> dict[str, str]:
    speaker, control = pair.train[0], pair.control_train[0].speaker
    basis = f"the {plural(pair.shared_prompts, 'training prompt')} that both read"
    return {
        "Thesis": f"{thesis.CITATION} Its conversion experiment was not finished (section 4.3).",
        "Speakers": f"{speaker.speaker} ({speaker.severity or 'no severity label'}), "
        f"with the control {control}.",
        "Split": f"{plural(len(pair.test), 'take')} of {speaker.speaker} tested; "
        f"{len(pair.train):,} of theirs and {len(pair.control_train):,} of {control}'s for "
        "training, none with a test prompt.",
        "Tempo": f"Speech lasts {pair.tempo:g} times as long as the control's, from "
        f"{basis if pair.shared_prompts else 'the seconds a letter in training'}.",
        "Distances": "Mel-cepstral distortion (MCD) after dynamic time warping, and "
        "modulation-spectrum distance (MSD), on speech frames within 20 dB of a clip's loud level.",
        **({"Fine-tuning": listed(asdict(recipe))} if recipe else {}),
    }
