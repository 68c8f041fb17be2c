"""The ways in which a model that writes English letters may spell what it hears.

Such a model spells an unclear word by its sound: "nite" for "night", or "tine" for "dine". The
tables hold common English spellings and textbook phonetics. Nothing in them is fitted to a corpus.
"""

import math
import re
from collections.abc import Iterator, Sequence
from functools import cache

from dysarthric.decoding.english import pronunciations_of

# Each ARPAbet phone's usual spellings, then after the bar its rarer ones.
_SPELLINGS = {
    **{"AA": "o a|ar ah", "AE": "a", "AH": "u a|e o i", "AO": "o aw|au a ou oa", "AW": "ow ou"},
    **{"AY": "i y|igh ie", "EH": "e|ea a ai", "ER": "er|ur ir or ar r", "EY": "a ay ai|ei ey ea"},
    **{"IH": "i|e y ea ee", "IY": "ee ea e y|i ie", "OW": "o|ow oa", "OY": "oy oi"},
    **{"UH": "oo u|ou", "UW": "oo u|ew o ou ue"},
    **{"B": "b|bb", "CH": "ch|tch", "D": "d|dd ed", "DH": "th", "F": "f|ff ph", "G": "g|gg"},
    **{"HH": "h|wh", "JH": "j g|dg", "K": "c k|ck q", "L": "l|ll le", "M": "m|mm"},
    **{"N": "n|nn kn", "NG": "ng n", "P": "p|pp", "R": "r|rr wr", "S": "s|ss c", "SH": "sh|ti ch"},
    **{"T": "t|tt ght ed", "TH": "th", "V": "v", "W": "w|wh u", "Y": "y|i", "Z": "s z"},
    "ZH": "s|g sh",
}
_VOICING = "P B, T D, K G, F V, S Z, SH ZH, CH JH, TH DH"
_PLACE_OR_MANNER = (
    "P T K, B D G, F TH S HH, S SH, SH CH, T CH, D JH, D DH, M N NG, L R W, B V, P F, B M, D N, "
    "V DH Z, V W, L Y"
)
_NEAR_VOWELS = (
    "IY IH EY, IH EH, EH AE EY, AE AA AH, AA AO AH, AO OW, OW UH UW, AH UH ER, AH EH, AY AA AE, "
    "AW AA OW, OY AO AY"
)
_NEIGHBOURS = {_VOICING: 0.3, _PLACE_OR_MANNER: 0.1, _NEAR_VOWELS: 0.03}
_RARER = 0.15
"""The weight of a rarer spelling, and of a silent e at the end."""
_SLIP = 0.05
"""The weight of a weak or clustered consonant left out, and of a vowel that splits a cluster."""
_WEAK = ("R", "L", "HH", "W", "Y")

# How often each letter occurs in English text, in percent, rounded, and at least a half.
_LETTER_SHARES = {"e": 12.7, "t": 9, "a": 8, "oin": 7, "shr": 6, "dl": 4, "cumw": 2.6, "fgyp": 2}
_LETTER_SHARES |= {"b": 1.5, "vk": 0.9, "jxqz": 0.5}
_RARITY = {c: (5 / share) ** 0.35 for letters, share in _LETTER_SHARES.items() for c in letters}

# A rough reading of a word that the dictionary lacks, such as a name. Longer spellings come first.
_READINGS = {
    **{"igh": "AY", "ch": "CH", "sh": "SH", "th": "TH", "ph": "F", "ng": "NG", "ck": "K"},
    **{"qu": "K W", "ee": "IY", "ea": "IY", "oo": "UW", "ai": "EY", "ay": "EY", "oa": "OW"},
    **{"ou": "AW", "oi": "OY", "oy": "OY", "er": "ER", "a": "AE", "e": "EH", "i": "IH", "o": "AO"},
    **{"u": "AH", "y": "IY", "c": "K", "h": "HH", "j": "JH", "q": "K", "x": "K S"},
    **{letter: letter.upper() for letter in "bdfgklmnprstvwz"},
}
_READING = re.compile("|".join(_READINGS))

Options = dict[str, float]
"""The spellings of one sound, each with its weight. The empty one leaves the sound out."""


def sound_alikes(word: str) -> list[list[Options]]:
    """For each pronunciation of a normalised word, the options for each sound in turn."""
    ways: Sequence[Sequence[str]] = pronunciations_of(word) or _guessed(word)
    return [list(_steps(phones)) for phones in ways]


def rarity(letters: str) -> float:
    """A weight that offsets the model's leaning towards common letters when it is unsure."""
    return math.prod(_RARITY.get(letter, 1.0) for letter in letters)


def _steps(phones: Sequence[str]) -> Iterator[Options]:
    consonants = [False, *(phone[0] not in "AEIOU" for phone in phones), False]
    for at, phone in enumerate(phones):
        before, this, after = consonants[at : at + 3]
        may_go = phone in _WEAK or (this and (before or after))
        yield {**_options(phone), "": _SLIP} if may_go else _options(phone)
        if this and after:
            yield {"": 1.0, **dict.fromkeys("aeiou", _SLIP)}
    yield {"": 1.0, "e": _RARER}


def _guessed(word: str) -> list[list[str]]:
    if not re.fullmatch(r"[a-z']+", word):
        return []
    letters = re.sub(r"([^aeiou])\1", r"\1", re.sub(r"(?<=..[^aeiou])e$", "", word))
    return [" ".join(map(_READINGS.__getitem__, _READING.findall(letters))).split()]


@cache
def _options(phone: str) -> Options:
    usual, _, rarer = _SPELLINGS[phone].partition("|")
    found = [(1.0, usual), (_RARER, rarer)]
    for groups, weight in _NEIGHBOURS.items():
        near = [p for group in map(str.split, groups.split(",")) if phone in group for p in group]
        found += [(weight, _SPELLINGS[other].partition("|")[0]) for other in near]
    weights = {each: weight for weight, spellings in sorted(found) for each in spellings.split()}
    # Halfway to a distribution: a sound with many spellings is neither favoured nor diluted.
    scale = sum(weights.values()) ** -0.5
    return {spelling: weight * scale * rarity(spelling) for spelling, weight in weights.items()}
