"""Which language a corpus is in, so that nothing English is applied to another."""

import re
import unicodedata
from collections.abc import Iterable, Mapping
from functools import cache, lru_cache

from dysarthric.corpus import Utterance
from dysarthric.errors import DysarthricError
from dysarthric.text import base_language, is_english

LABEL = "locale"
"""The entry of ``extra`` that holds a language tag, such as ``it`` or ``zh-HK``."""

TOOLKIT_LABELS = ("language", "lang")
"""Where Lhotse, Kaldi and NeMo state the language, as a tag or as a name such as ``German``."""

_TAG = re.compile(r"([a-z]{2,3})((?:[-_]\w+)*)", re.IGNORECASE)
_UNSTATED = frozenset(("", "und", "unk", "unknown", "na", "none", "null"))
_OTHER_NAMES = {"mandarin": "zh", "cantonese": "yue", "farsi": "fa", "filipino": "fil"}


def language_of(extra: Mapping[str, str]) -> str:
    """The tag among an utterance's labels; ``"en"`` if there is none."""
    return get_stated_language(extra) or "en"


def get_stated_language(extra: Mapping[str, str]) -> str:
    """Return the tag in the label ``locale``, ``language`` or ``lang``; empty if there is none."""
    values = (extra[name] for name in (LABEL, *TOOLKIT_LABELS) if name in extra)
    return next(filter(None, map(parse_language, values)), "")


def label_unrecognized_language(labels: dict[str, str]) -> None:
    """Set ``locale`` to the tag for uncoded languages, if a toolkit names one that has no tag."""
    names = {labels.get(label, "").strip().lower() for label in TOOLKIT_LABELS}
    if names - _UNSTATED and not get_stated_language(labels):
        labels[LABEL] = "mis"


@lru_cache(maxsize=1024)
def parse_language(value: str) -> str:
    """Return the tag for a tag in any case or a language's English name; else an empty string."""
    # Whisper and ESPnet write tags as tokens, such as <|de|>.
    value = unicodedata.normalize("NFKC", value).strip().strip("<|>.")
    name = value.lower()
    if name in _UNSTATED:
        return ""
    if tag := _TAG.fullmatch(value):
        return tag[1].lower() + tag[2]
    tags = _load_language_tags()
    # Names are often qualified, as in "English (US)" and "Mandarin Chinese".
    return next(filter(None, map(tags.get, (name, *re.findall(r"[^\W\d_]{4,}", name)))), "")


@cache
def _load_language_tags() -> dict[str, str]:
    """Map the English names of the languages with two-letter tags, from IANA's registry."""
    from langcodes.registry_parser import parse_registry

    return {
        name.partition(" (")[0].lower().removeprefix("modern "): entry["Subtag"]
        for entry in parse_registry()  # type: ignore[no-untyped-call]
        if entry["Type"] == "language" and len(entry["Subtag"]) == 2 and "Deprecated" not in entry
        for name in entry["Description"]
    } | _OTHER_NAMES


def check(utterances: Iterable[Utterance], language: str) -> None:
    """Refuse a system whose ``language`` is English, if an utterance is labelled with another."""
    if is_english(language):
        for tag in sorted({language_of(utterance.extra) for utterance in utterances}):
            if not is_english(tag):
                raise DysarthricError(
                    f"the corpus's locale is {tag!r} but the model is set to English; "
                    f"give --language {base_language(tag)}, "
                    "with a model that knows it"
                )
