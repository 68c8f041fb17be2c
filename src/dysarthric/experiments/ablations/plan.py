"""The TOML file that describes an ablation."""

import hashlib
import tomllib
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, fields, replace
from os import PathLike
from pathlib import Path
from typing import Any, TypeAlias

from dysarthric import choices, storage
from dysarthric.adaptation.recipe import Recipe
from dysarthric.augmentation.choice import one_of
from dysarthric.augmentation.methods import ON_FEATURES
from dysarthric.defaults import DEFAULT_MODEL, PRESETS
from dysarthric.enhancement import METHODS
from dysarthric.errors import DysarthricError, FileError
from dysarthric.experiments import targets
from dysarthric.experiments.ablations.division import SPLITS, Division
from dysarthric.experiments.errors import about
from dysarthric.learned import catalogue
from dysarthric.tables import read_text

AUTOENCODER = "autoencoder"
ADAPTATIONS = ("none", "finetune", "personalize")
MOST_VARIANTS = 200

_ADVICE = "put text in straight quotes, and write paths with / or in 'single quotes'"
_Schema: TypeAlias = Mapping[str, type | tuple[type, ...]]
_NUMBER, _NAMES = (float, int), (str, list)
_KINDS = {
    **{str: "text in quotes", int: "a whole number", float: "a number"},
    **{bool: "true or false", list: "a list", dict: "a table"},
}
_PLAN: _Schema = {"corpus": str, "language": str, "protocol": (str, dict), "variants": dict}
_PROTOCOL: _Schema = {
    **{"split": str, "test_share": _NUMBER, "tuning_share": _NUMBER, "seed": int},
    **{"label": str, "test": (*_NAMES, int), "tuning": (*_NAMES, int), "speakers": _NAMES},
}
_VARIANT: _Schema = {
    **{"base": str, "model": str, "features": _NAMES, "enhancement": _NAMES},
    **{"augmentation": _NAMES, "spoken": str, "adaptation": str, "recipe": dict, "decoder": dict},
}
DECODER_FILES = ("words", "boost", "lm_text", "lm", "lexicon")
_DECODER: _Schema = {
    **{"preset": str, "trim": bool, "match_tempo": bool, "min_confidence": _NUMBER},
    **dict.fromkeys(DECODER_FILES, str),
}
_RECIPE: _Schema = {
    **{f.name: type(f.default) for f in fields(Recipe) if f.name != "augmentations"},
    **{"method": str, "layers": list, "members": int, "epochs": int, "batch_size": int},
    **dict.fromkeys(("learning_rate", "weight_decay", "minutes", "adversarial"), _NUMBER),
}
_SMALL_MODEL_RECIPE = ("epochs", "minutes", "learning_rate", "seed", "precision")
_SMALL_MODEL_DECODER = ("trim", "min_confidence", *DECODER_FILES)


@dataclass(frozen=True)
class Variant:
    """One system. The attributes are the file's keys, with every path resolved."""

    base: str = ""
    model: str = DEFAULT_MODEL
    features: tuple[str, ...] = ()
    enhancement: tuple[str, ...] = ()
    augmentation: tuple[str, ...] = ()
    spoken: str = ""
    adaptation: str = "none"
    recipe: Mapping[str, Any] = field(default_factory=dict)
    decoder: Mapping[str, Any] = field(default_factory=dict)

    @property
    def is_trained(self) -> bool:
        """Whether it learns from the training recordings."""
        return bool(self.features) or self.adaptation != "none"

    @property
    def audio_enhancement(self) -> list[str]:
        """All but the autoencoder, which works on features."""
        return [line for line in self.enhancement if choices.name_in(line) != AUTOENCODER]

    def augmenting(self, *, features: bool) -> list[str]:
        """The augmentations of features, or those of audio."""
        lines = self.augmentation
        return [line for line in lines if (choices.name_in(line) in ON_FEATURES) == features]

    def sources(self) -> list[str]:
        """A digest of each file, and the revision of each model, that the methods read."""
        from dysarthric.models.checkpoint import Checkpoint

        lines = (*self.features, *self.augmentation)
        files = [name for line in lines for name in choices.values_of("file", line)]
        models = [name for line in lines for name in choices.values_of("model", line)]
        digests = [Checkpoint.find(name).revision for name in models]
        for name in filter(None, (*files, self.spoken)):
            with storage.file_errors(name, "read"):
                digests.append(hashlib.sha256(storage.expand_home(name).read_bytes()).hexdigest())
        return digests

    def training_recipe(self) -> Recipe:
        """With the augmentations of audio."""
        return Recipe(**self.recipe, augmentations=self.augmenting(features=False))


@dataclass(frozen=True)
class Plan:
    """An ablation: where its corpus is, how that is divided, and what is compared."""

    corpus: Path
    language: str | None
    division: Division
    variants: Mapping[str, Variant]


def read_plan(path: str | PathLike[str]) -> Plan:
    """Read and check a plan. Its paths are relative to its folder.

    Raises:
        FileError: It is not TOML, or holds an unknown key, method or value.
    """
    path = storage.expand_home(path)
    text = read_text(path)
    try:
        document = tomllib.loads(text)
    except (ValueError, RecursionError) as error:
        raise FileError(path, f"not valid TOML: {error}; {_ADVICE}") from error
    try:
        return _plan(document, path.parent)
    except DysarthricError as error:
        raise FileError(path, str(error)) from error
    except (OSError, OverflowError, ValueError) as error:
        raise FileError(path, f"holds an unusable name or number: {error}"[:200]) from error


def _plan(document: Mapping[str, Any], folder: Path) -> Plan:
    _check(document, _PLAN)
    if "corpus" not in document:
        raise DysarthricError('name the corpus, as in corpus = "TORGO"')
    if not 2 <= len(document.get("variants", ())) <= MOST_VARIANTS:
        raise DysarthricError(f"give from 2 to {MOST_VARIANTS} tables such as [variants.baseline]")
    with about("protocol"):
        protocol = document.get("protocol", {})
        protocol = {"split": protocol} if isinstance(protocol, str) else protocol
        _check(protocol, _PROTOCOL)
        lists = {key: _names(protocol.get(key, [])) for key in ("test", "tuning", "speakers")}
        division = Division(**{**protocol, **lists})
        choices.require_known("split", division.split or SPLITS[0], SPLITS)
    variants: dict[str, Variant] = {}
    for name, table in document["variants"].items():
        with about(f"variant {name}"):
            variants[name] = _variant(table, variants, folder)
            _check_methods(variants[name])
            _check_mix(variants[name])
    corpus = folder / storage.expand_home(document["corpus"])
    return Plan(corpus, document.get("language"), division, variants)


def _variant(table: object, earlier: Mapping[str, Variant], folder: Path) -> Variant:
    if not isinstance(table, dict):
        raise DysarthricError("it must be a table, under a heading such as [variants.baseline]")
    _check(table, _VARIANT)
    start = Variant()
    if "base" in table:
        choices.require_known("earlier variant", table["base"], earlier)
        start = earlier[table["base"]]
    own = {"base": "", **table}
    own |= {k: _names(v) for k, v in table.items() if _VARIANT[k] == _NAMES}
    for key, schema in {"recipe": _RECIPE, "decoder": _DECODER}.items():
        with about(key):
            _check(table.get(key, {}), schema)
        own[key] = {**getattr(start, key), **table.get(key, {})}
    for key in table.get("decoder", {}).keys() & set(DECODER_FILES):
        own["decoder"][key] = _file(folder, table["decoder"][key])
    if table.get("spoken"):
        own["spoken"] = _file(folder, table["spoken"])
    if "model" in table and (nearby := folder / storage.expand_home(table["model"])).is_dir():
        own["model"] = str(nearby)
    return replace(start, **own)


def _check_methods(variant: Variant) -> None:
    choices.require_known("adaptation", variant.adaptation, ADAPTATIONS)
    choices.require_known("preset", variant.decoder.get("preset", PRESETS[0]), PRESETS)
    if variant.features:
        catalogue.feature_transform(variant.features)
    for line in variant.enhancement:
        methods: dict[str, Callable[..., object]] = {**METHODS, AUTOENCODER: lambda: None}
        choices.choose("enhancement", methods, line)
    one_of(variant.augmentation)
    recipe = variant.training_recipe()
    if variant.adaptation == "personalize":
        targets.check_personal(recipe)


def _check_mix(variant: Variant) -> None:
    """Refuse a setting that would do nothing, since its row would pass for a result."""
    decoder, recipe, is_small = variant.decoder, variant.recipe, bool(variant.features)
    enhancements = list(map(choices.name_in, variant.enhancement))
    trains_weights = variant.is_trained and recipe.get("method") != "none"
    is_stock = not variant.is_trained and decoder.get("preset") != "exact"
    faults = {
        "augmentation, spoken and recipe need an adaptation or features": (
            (recipe and not variant.is_trained)
            or ((variant.augmentation or variant.spoken) and not trains_weights)
        ),
        "a profile is of one voice; use spoken with finetune or features": (
            variant.spoken and variant.adaptation == "personalize"
        ),
        f"{', '.join(ON_FEATURES)} and {AUTOENCODER} need features": (
            not is_small and (variant.augmenting(features=True) or AUTOENCODER in enhancements)
        ),
        f"{AUTOENCODER} works on features, so it comes last": AUTOENCODER in enhancements[:-1],
        "features train a small model, so they take no adaptation or model": (
            is_small and (variant.adaptation != "none" or variant.model != DEFAULT_MODEL)
        ),
        "the decoder's match_tempo needs a stock model, trimming, and a preset but exact": (
            decoder.get("match_tempo") and not (is_stock and decoder.get("trim", True))
        ),
        "a recipe's match_tempo and expect_phrases are for personalize": (
            recipe.keys() & {"match_tempo", "expect_phrases"} and variant.adaptation == "finetune"
        ),
        "min_confidence needs words": "min_confidence" in decoder and "words" not in decoder,
        "words allow nothing else, so they take no boost or language model": (
            "words" in decoder and decoder.keys() & {"boost", "lm", "lm_text"}
        ),
    }
    if message := next(filter(faults.get, faults), None):
        raise DysarthricError(message)
    for key in recipe if is_small else ():
        choices.require_known("setting of a small model's recipe", key, _SMALL_MODEL_RECIPE)
    for key in decoder if is_small else ():
        choices.require_known("setting of a small model's decoder", key, _SMALL_MODEL_DECODER)


def _check(table: Mapping[str, Any], schema: _Schema) -> None:
    for key, value in table.items():
        choices.require_known("key", key, schema)
        kinds = allowed if isinstance(allowed := schema[key], tuple) else (allowed,)
        if type(value) not in kinds:
            raise DysarthricError(f"{key} must be {_KINDS[kinds[0]]}, not {str(value)[:60]}")
        if isinstance(value, str) and min(value, default=" ") < " ":
            raise DysarthricError(f"{key} holds a control character; {_ADVICE}")


def _names(value: object) -> tuple[str, ...]:
    return tuple(map(str, value if isinstance(value, list) else [value]))


def _file(folder: Path, name: str) -> str:
    if not (path := folder / storage.expand_home(name)).is_file():
        raise FileError(path, "no such file")
    return str(path)
