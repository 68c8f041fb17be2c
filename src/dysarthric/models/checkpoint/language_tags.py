"""Validating language tags, and matching them with the codes that a model uses."""

from collections.abc import Collection

from dysarthric.text import base_language, is_english

# ISO 639 codes that name no single language.
_SPECIAL_CODES = ("mis", "mul", "und", "zxx")
# Whisper has only the macrolanguage for Norwegian Bokmål, and MMS only the individual language.
_EQUIVALENT_CODES = {"nb": "no", "zlm": "ms"}
# MMS's names for the ISO 15924 scripts.
_SCRIPTS = {"arab": "arabic", "cyrl": "cyrillic", "deva": "devanagari", "latn": "latin"}


def get_canonical_language(tag: str) -> str:
    """One code for all tags of a language (``it`` for ``ita`` or ``it-CH``); empty for no tag."""
    if is_english(tag):
        return "en"
    import langcodes

    code = base_language(tag)
    if code in _SPECIAL_CODES or not langcodes.tag_is_valid(code):
        return ""
    canonical = langcodes.Language.get(code).prefer_macrolanguage().language or ""
    return _EQUIVALENT_CODES.get(canonical, canonical)


def match_language(tag: str, codes: Collection[str]) -> list[str]:
    """The entries of ``codes`` that match ``tag`` best: none, one, or several if ambiguous."""
    for key in (str.lower, base_language, get_canonical_language):
        if key(tag) and (matches := [code for code in codes if key(code) == key(tag)]):
            subtags = tag.lower().replace("_", "-").split("-")[1:]
            scripts = tuple(f"script_{_SCRIPTS[name]}" for name in subtags if name in _SCRIPTS)
            return [code for code in matches if code.endswith(scripts)] or matches
    return []
