"""The label rules of ``standard-1`` results, which must reopen with the same figures."""

import re
import unicodedata

from dysarthric.corpus import CONTROL, DYSARTHRIC
from dysarthric.experiments.hypotheses import Hypothesis

_TAG = re.compile(r"[a-z]{2,3}([-_]\w+)*")


def get_language(row: Hypothesis) -> str:
    """Return the tag in the label ``locale``, or else ``"en"``."""
    tag = row.extra.get("locale", "")
    return tag if _TAG.fullmatch(tag) else "en"


def normalize_severity(label: str) -> str:
    """Return the name of the label's group in the breakdown by severity."""
    name = " ".join(unicodedata.normalize("NFKC", label).lower().split()).rstrip(".")
    if name in ("unknown", "n/a", "na", "?", "-"):
        return ""
    return CONTROL if name in ("controls", "healthy", "typical", "normal", "none") else name


def classify_severity(label: str) -> str:
    """Return ``DYSARTHRIC`` for any label that is neither missing nor a control's."""
    name = normalize_severity(label)
    return name if name in ("", CONTROL) else DYSARTHRIC
