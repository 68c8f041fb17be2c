"""Language tags."""

import re

_ENGLISH = re.compile(r"(en|eng|english)([-_].*)?", re.IGNORECASE)


def is_english(language: str) -> bool:
    """Whether a tag such as ``"en"``, ``"en-GB"`` or ``"eng"`` names English."""
    return bool(_ENGLISH.fullmatch(language))


def base_language(tag: str) -> str:
    """A tag's language without its region or script: ``"zh"`` for ``"zh_HK"``."""
    return tag.strip().lower().replace("_", "-").partition("-")[0]
