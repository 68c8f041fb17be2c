"""The choices that make up an adaptation run. Importing it loads no torch."""

import math
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from typing import Literal, TypeAlias, get_args

from dysarthric.errors import DysarthricError
from dysarthric.training.schedule import Precision, Schedule

Method: TypeAlias = Literal["lora", "layers", "lhuc", "none"]
METHODS: tuple[Method, ...] = get_args(Method)

_MOST_RANK, _MOST_MEMBERS = 256, 16


@dataclass(frozen=True)
class Recipe:
    """What is trained, and how. ``None`` leaves a setting to suit the model and the corpus.

    Attributes:
        method: ``lora``; ``layers``, for all the weights of the chosen layers; ``lhuc``; or
            ``none``, to learn only pronunciations. By default LoRA, or ``layers`` for a new
            vocabulary.
        layers: Which of the encoder's transformer layers change, counted from 0.
        rank: Of LoRA's matrices.
        members: How many sets of LoRA's matrices are trained apart, each for all the epochs, and
            then averaged. By default several for a small corpus.
        new_vocabulary: Train a new output layer on the corpus's characters. A checkpoint that
            has no output layer always gets one.
        learning_rate: AdamW's, at its peak.
        weight_decay: AdamW's.
        epochs: Passes over the recordings.
        minutes: A time budget.
        batch_size: Recordings a step. By default a batch is filled to some seconds of audio.
        patience: Stop after this many validations without a gain; ``None`` for never.
        augment: Vary the speed and tempo, mask frames and channels, and skip layers.
        augmentations: More ways to vary the audio, each one of ``augmentation.METHODS`` with any
            options. In every step, half of the recordings go through one of them. By default
            ``finetune`` adds ``tempo`` unless ``augment`` is off; ``()`` or ``"none"`` adds none.
        trim: Shorten pauses, as the ``fast`` preset does.
        match_tempo: Speed a slow speaker up, in training and in use. For profiles only.
        expect_phrases: Let the decoder favour the recorded texts a little. For profiles only.
        rebalance: Draw every speaker equally often, however much each recorded.
        adversarial: The weight of a reversed classifier that tells dysarthric from typical
            speech or, if the corpus has only one kind, the speakers apart. 0 leaves it out.
        reptile: Learn a starting point that adapts quickly to a new speaker.
        pronunciations: Learn the speaker's pronunciations from the model's errors.
        seed: Decides the held-out recordings and every random draw.
        precision: The number format of training.
    """

    method: Method | None = None
    layers: Sequence[int] | None = None
    rank: int = 16
    members: int | None = None
    new_vocabulary: bool = False
    learning_rate: float | None = None
    weight_decay: float = 0.0
    epochs: int | None = None
    minutes: float | None = None
    batch_size: int | None = None
    patience: int | None = 4
    augment: bool = True
    augmentations: Sequence[str] | None = None
    trim: bool = True
    match_tempo: bool = True
    expect_phrases: bool = True
    rebalance: bool = False
    adversarial: float = 0.0
    reptile: bool = False
    pronunciations: bool = False
    seed: int = 0
    precision: Precision = "auto"

    def __post_init__(self) -> None:
        self.schedule(epochs=1)
        is_whole = isinstance(self.batch_size, int) and self.batch_size >= 1
        checks = {
            "method": (self.method in (None, *METHODS), f"one of {', '.join(METHODS)}"),
            "layers": (self.layers is None or _are_indices(self.layers), "numbers from 0 up"),
            "rank": (self.rank in range(1, _MOST_RANK + 1), f"from 1 to {_MOST_RANK}"),
            "members": (
                self.members in (None, *range(1, _MOST_MEMBERS + 1)),
                f"from 1 to {_MOST_MEMBERS}",
            ),
            "learning_rate": (
                self.learning_rate is None or 0 < self.learning_rate < math.inf,
                "a number above 0",
            ),
            "weight_decay": (0 <= self.weight_decay < math.inf, "0 or more"),
            "batch_size": (self.batch_size is None or is_whole, "a whole number, 1 or more"),
            "adversarial": (0 <= self.adversarial < math.inf, "0 or more"),
        }
        for name, (is_valid, expected) in checks.items():
            if not is_valid:
                raise DysarthricError(f"{name} must be {expected}, not {getattr(self, name)!r}")
        if self.method == "none" and self.new_vocabulary:
            raise DysarthricError("a new vocabulary has to be trained; choose another method")
        if (given := self.augmentations) is not None:
            from dysarthric.augmentation.choice import audio_augmentation

            lines = (given,) if isinstance(given, str) else tuple(given)
            object.__setattr__(self, "augmentations", () if lines == ("none",) else lines)
            if self.augmentations:
                audio_augmentation(lines)

    def described(self) -> dict[str, str]:
        """The settings as text, for telling one run from another."""
        settings = asdict(self)
        if not self.augmentations:
            del settings["augmentations"]
        return {name: str(value) for name, value in settings.items()}

    def filling(self, passes: float, *, epochs: int, most_members: int) -> "Recipe":
        """With any open number of members set to what so many passes over the data allow."""
        fitting = int(passes // (self.epochs or epochs))
        return replace(self, members=self.members or min(max(fitting, 1), most_members))

    def schedule(self, *, epochs: int, validations: int = 10) -> Schedule:
        """The training loop's part, with the number of epochs to use if none was chosen."""
        return Schedule(
            epochs if self.epochs is None else self.epochs,
            self.minutes,
            decay=0.6,
            patience=self.patience,
            validations=validations,
            seed=self.seed,
            precision=self.precision,
        )


def _are_indices(layers: Sequence[int]) -> bool:
    return len(layers) > 0 and all(isinstance(index, int) and index >= 0 for index in layers)
