"""The variants that compare features, through a small CTC model trained on them."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from dysarthric import audio, decoding, frame_ctc
from dysarthric.augmentation.choice import one_of
from dysarthric.corpus import Corpus, Utterance, transformed
from dysarthric.emissions import Vocabulary
from dysarthric.experiments.ablations.cache import Cache
from dysarthric.experiments.ablations.plan import Variant
from dysarthric.frame_ctc.learning import EPOCHS, LEARNING_RATE
from dysarthric.learned import catalogue
from dysarthric.learned.denoising import train_denoiser
from dysarthric.recognition.ctc import prepared
from dysarthric.signal import Signal, Transform
from dysarthric.text import is_english
from dysarthric.training import Schedule
from dysarthric.vad.bands import HOP


def train(
    variant: Variant,
    corpus: Corpus,
    cache: Cache,
    folder: Path,
    *,
    language: str,
    device: str | None,
    progress: Callable[[int, int], None],
) -> frame_ctc.FrameRecognizer:
    """Train on the corpus and, with augmentations of audio, on one altered copy of it too."""
    recipe, trim = variant.training_recipe(), variant.decoder.get("trim", True)
    heard = partial(_heard, trim)
    centred = partial(_centred, catalogue.feature_transform(variant.features))
    sources = replace(variant, augmentation=(), spoken="").sources()
    denoise: Transform | None = None
    if len(variant.audio_enhancement) < len(variant.enhancement):
        # Trimming after the noise is added would keep other frames than the clean speech's.
        trimmed = corpus.containing(transformed(utterance, heard) for utterance in corpus)
        denoise = train_denoiser(trimmed, centred, seed=recipe.seed, device=device)

    def front_end(utterance: Utterance) -> Signal:
        causes = variant.features, trim, sources
        frames = cache.signal(utterance, lambda clip: centred(heard(clip)), *causes)
        return denoise(frames) if denoise else frames

    on_features = variant.augmenting(features=True)
    epochs = recipe.epochs or EPOCHS
    trained = frame_ctc.train(
        catalogue.enlarge(corpus, recipe.augmentations or (), seed=recipe.seed),
        front_end,
        language=language,
        schedule=Schedule(epochs, recipe.minutes, seed=recipe.seed, precision=recipe.precision),
        learning_rate=recipe.learning_rate or LEARNING_RATE,
        vary=one_of(on_features) if on_features else None,
        folder=folder,
        overwrite=True,  # The directory is this variant's own entry in the cache.
        device=device,
        progress=progress,
    )
    labels = {"model": f"small CTC on {', '.join(variant.features)}"}
    return frame_ctc.FrameRecognizer(front_end, trained.model, labels=labels)


def decoder(variant: Variant, vocabulary: Vocabulary, language: str) -> decoding.Decoder:
    """A word list's if there is one; else a search if there is a language model; else greedy."""
    options: dict[str, Any] = dict(variant.decoder)
    lexicon = decoding.build_lexicon(vocabulary, language, options.get("lexicon"))
    if "words" in options:
        least = options.get("min_confidence", 0.0)
        return decoding.GrammarDecoder(
            options["words"], lexicon, min_confidence=least, english=is_english(language)
        )
    steering = {key: options[key] for key in ("lm", "lm_text", "boost") if key in options}
    if steering or is_english(language):
        return decoding.beam_decoder(lexicon, language, is_adapted=True, **steering)
    return decoding.greedy


def _heard(trim: bool, clip: Signal) -> Signal:
    return prepared(audio.conform(clip), HOP, trim=trim, tempo=1.0)[0]


def _centred(extract: Transform, clip: Signal) -> Signal:
    """Features less their mean over the clip, which mostly tells of the microphone."""
    frames = extract(clip)
    return Signal(frames.data - frames.data.sum(axis=0) / max(len(frames), 1), frames.rate)
