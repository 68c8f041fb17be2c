"""What may be said: a list of words and phrases, which may have slots."""

import hashlib
import math
from collections.abc import Iterable, Iterator, Sequence
from itertools import product
from os import PathLike
from pathlib import Path
from typing import NamedTuple, Self

from dysarthric.decoding.grammar import syntax
from dysarthric.decoding.grammar.lists import read_lines
from dysarthric.decoding.grammar.syntax import Choice, RuleError
from dysarthric.errors import DysarthricError, FileError
from dysarthric.text import normalize

MAX_WORDS = 100_000
"""The most words in a grammar, counting a slot's words at each place where it can stand."""

MAX_PATTERNS = 5_000
"""The most forms that the lines with slots can take, counting each length and option as one."""

MAX_SENTENCE_WORDS = 50
"""The most words in one sentence of a grammar."""

_MAX_LINE_CHARACTERS = 1_000_000


class Pattern(NamedTuple):
    """Sentences made of one phrase from each choice, all equally likely.

    Attributes:
        choices: In the order spoken.
        weight: The prior probability of each sentence.
    """

    choices: tuple[Choice, ...]
    weight: float


class Grammar:
    """A finite set of sentences. Every line is equally likely, and so is each way to say it.

    Args:
        lines: Words, phrases, rules and slot definitions, as in a word list's file.
        path: The file that they came from, for messages.

    Attributes:
        name: The file's name without its folder.
        patterns: The sentences. All the plain entries are one pattern of one choice.
        lines: Each word, with the number of the first line that has it.
        english_line: The number of a line with digits, which are read in English; 0 if none.

    Raises:
        DysarthricError: A line is broken, there is no entry, or the grammar is past a limit.
    """

    def __init__(self, lines: Iterable[str], *, path: str | PathLike[str] | None = None) -> None:
        if isinstance(lines, str):
            raise DysarthricError("give a list of entries, or use Grammar.read for a file")
        self._path = path
        self.name = Path(path).name if path else "word list"
        self.lines: dict[str, int] = {}
        self.english_line = 0
        self._slots: dict[str, Choice] = {}
        self._rules: dict[tuple[syntax.Part, ...], list[tuple[Choice, ...]]] = {}
        self._entries: dict[str, None] = {}
        self._words = self._forms = 0
        # Definitions are read first, so that they may stand anywhere in the file.
        numbered = enumerate((str(line).strip() for line in lines), 1)
        for number, line in sorted(numbered, key=lambda each: not syntax.is_definition(each[1])):
            try:
                self._add(line, number)
                if not self.english_line and syntax.needs_english(line, self._slots):
                    self.english_line = number
            except RuleError as error:
                raise self.error(f"line {number}: {error}") from None
        self.patterns = tuple(self._patterns())
        if not self.patterns:
            raise self.error("there are no entries; write one word or phrase a line")
        self._members = {choice: frozenset(choice) for choice in self.choices}

    @classmethod
    def read(cls, path: str | PathLike[str]) -> Self:
        """Open a text file, or a spreadsheet of one column."""
        return cls(read_lines(path), path=path)

    @classmethod
    def of(cls, words: "Grammar | str | PathLike[str] | Iterable[str]") -> "Grammar":
        """A grammar as it is, or from its file's path, or from its lines."""
        if isinstance(words, Grammar):
            return words
        return cls.read(words) if isinstance(words, str | PathLike) else cls(words)

    def __str__(self) -> str:
        content = sorted((list(map(sorted, each.choices)), each.weight) for each in self.patterns)
        digest = hashlib.sha256(ascii(content).encode()).hexdigest()[:12]
        return f"{self.name} ({self.size:,} sentence{'s' * (self.size != 1)}, sha256 {digest})"

    def __repr__(self) -> str:
        return f"<Grammar: {self}>"

    def __iter__(self) -> Iterator[str]:
        return (" ".join(said) for each in self.patterns for said in product(*each.choices))

    def __contains__(self, text: str) -> bool:
        return self.prior(normalize(text)) > 0

    @property
    def size(self) -> int:
        """How many sentences there are. One that two rules allow counts twice."""
        return sum(math.prod(map(len, pattern.choices)) for pattern in self.patterns)

    @property
    def choices(self) -> list[Choice]:
        """Each distinct choice."""
        return list(dict.fromkeys(choice for each in self.patterns for choice in each.choices))

    def prior(self, text: str) -> float:
        """The probability of a normalised text by its likeliest rule; 0 if none allows it."""
        words = text.split()
        if len(words) > MAX_SENTENCE_WORDS:
            return 0.0
        weights = (each.weight for each in self.patterns if self._matches(each.choices, words))
        return max(weights, default=0.0)

    def can_continue(self, text: str) -> bool:
        """Whether some longer sentence begins with this normalised text."""
        words = text.split()
        for pattern in self.patterns:
            reached = {0}
            for choice in pattern.choices:
                rests = ["".join(f"{word} " for word in words[start:]) for start in reached]
                if any(phrase.startswith(rest) for rest in rests for phrase in choice):
                    return True
                reached = self._after(choice, words, reached)
        return False

    def error(self, cause: str) -> DysarthricError:
        """An error that names the grammar's file."""
        if self._path is None:
            return DysarthricError(f"{self.name}: {cause}")
        return FileError(self._path, cause)

    def _matches(self, choices: Sequence[Choice], words: Sequence[str]) -> bool:
        reached = {0}
        for choice in choices:
            reached = self._after(choice, words, reached)
        return len(words) in reached

    def _after(self, choice: Choice, words: Sequence[str], starts: set[int]) -> set[int]:
        """Where in the words one of a choice's phrases can end, if it begins at one of these."""
        return {
            end
            for start in starts
            for end in range(start + 1, len(words) + 1)
            if " ".join(words[start:end]) in self._members[choice]
        }

    def _add(self, line: str, number: int) -> None:
        if len(line) > _MAX_LINE_CHARACTERS:
            raise RuleError(f"it has over {_MAX_LINE_CHARACTERS:,} characters")
        if syntax.is_definition(line):
            name, values = syntax.definition(line, self._slots)
            if name in self._slots:
                raise RuleError(f"<{name}> is defined twice; join its values with |")
            self._slots[name] = values
            self._count([values], number, used=False)
            return
        for parts in syntax.rules(line, self._slots):
            if len(parts) == 1 and parts[0].repeats == range(1, 2):
                fresh = tuple(phrase for phrase in parts[0].choice if phrase not in self._entries)
                self._count([fresh], number)
                self._entries.update(dict.fromkeys(fresh))
            elif parts not in self._rules:
                self._rules[parts] = self._expand(parts, number)

    def _expand(self, parts: Sequence[syntax.Part], number: int) -> list[tuple[Choice, ...]]:
        """A rule's forms: one for each combination of its options and lengths."""
        self._forms += math.prod(len(part.repeats) for part in parts)
        if self._forms > MAX_PATTERNS:
            raise RuleError(
                f"the rules take over {MAX_PATTERNS:,} forms; use fewer options and lengths"
            )
        forms = []
        for counts in product(*(part.repeats for part in parts)):
            _check_length(sum(counts))
            form = tuple(p.choice for p, n in zip(parts, counts, strict=True) for _ in range(n))
            self._count(form, number)
            forms.append(form)
        return [form for form in dict.fromkeys(forms) if form]

    def _count(self, choices: Sequence[Choice], number: int, *, used: bool = True) -> None:
        longest = 0
        for choice in choices:
            phrases = [phrase.split() for phrase in choice]
            longest += max(map(len, phrases), default=0)
            self._words += used * sum(map(len, phrases))
            if max(self._words, len(phrases)) > MAX_WORDS:
                raise RuleError(f"the grammar has over {MAX_WORDS:,} words")
            for words in phrases:
                for word in words:
                    self.lines.setdefault(word, number)
        _check_length(longest)

    def _patterns(self) -> Iterator[Pattern]:
        lines = len(self._entries) + len(self._rules)
        if self._entries:
            yield Pattern((tuple(self._entries),), 1 / lines)
        for forms in self._rules.values():
            for form in forms:
                yield Pattern(form, 1 / (lines * len(forms) * math.prod(map(len, form))))


def _check_length(words: int) -> None:
    if words > MAX_SENTENCE_WORDS:
        raise RuleError(
            f"a sentence has over {MAX_SENTENCE_WORDS} words; write one word or phrase a line"
        )
