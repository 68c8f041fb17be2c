"""The settings of an inversion model and its training."""

from dataclasses import dataclass
from typing import NamedTuple

from dysarthric.choices import require_known
from dysarthric.limits import Limits

TOLERANCE_SECONDS = 1.0
"""How far the durations of audio and tracks may differ by default. TORGO's do by up to 0.8 s."""
TOLERANCE = Limits("tolerance", 0, 3600)
MFCC_ONLY = "none"


class System(NamedTuple):
    """How a system uses the background corpus, and whether it hears speaker vectors."""

    pretrains: bool = False
    pools: bool = False
    separates_corpora: bool = False
    hears_speakers: bool = False

    @property
    def needs_background(self) -> bool:
        return self.pretrains or self.separates_corpora


SYSTEMS = {
    "RI": System(),
    "GBM": System(pretrains=True),
    "GBM-FT": System(pretrains=True),
    "MC": System(pools=True, separates_corpora=True),
    "xSC": System(pools=True, hears_speakers=True),
    "xMC": System(pools=True, separates_corpora=True, hears_speakers=True),
}
"""The systems of Maharana et al. (2021), by their names there."""

_LIMITS = (
    Limits("units", 1, 2048, whole=True),
    Limits("layers", 1, 8, whole=True),
    Limits("stride", 1, 4, whole=True),
    Limits("steps", 1, 10**6, whole=True),
    Limits("seed", 0, 2**32, whole=True),
    TOLERANCE,
)


@dataclass(frozen=True)
class InversionRecipe:
    """The defaults are meant for some minutes to an hour of recordings, on a CPU.

    Attributes:
        system: One of ``SYSTEMS``. By default xSC, or xMC with a background corpus, or RI if there
            is one speaker.
        encoder: A speech model whose hidden layer joins the 39 MFCCs, or ``"none"``.
        layer: Which of its layers, as in ``learned.HiddenLayer``. Higher ones take longer.
        xvector: A transformers x-vector checkpoint for xSC and xMC. By default a small x-vector
            network is trained on the corpora.
        units: Of each LSTM, in each direction.
        layers: How many LSTMs.
        stride: Frames of 10 ms that the LSTMs take at a time.
        steps: Updates, of about 20 s of speech each.
        minutes: The time budget for those and the speaker vectors. The learning rate reaches 0
            within it.
        tolerance: Seconds by which the durations of audio and tracks may differ.
        seed: Decides every random draw.
    """

    system: str | None = None
    encoder: str = MFCC_ONLY
    layer: int = 3
    xvector: str | None = None
    units: int = 128
    layers: int = 3
    stride: int = 2
    steps: int = 6000
    minutes: float | None = 10.0
    tolerance: float = TOLERANCE_SECONDS
    seed: int = 0

    def __post_init__(self) -> None:
        for limits in _LIMITS:
            limits.check(getattr(self, limits.name))
        if self.minutes is not None:
            Limits("minutes", 0.001, 10**5).check(self.minutes)
        if self.system is not None:
            require_known("system", self.system, SYSTEMS)


PAPER_RECIPE = InversionRecipe(units=256, stride=1, steps=3000, minutes=None)
"""The paper's input and network: 39 MFCCs at 100 Hz, and 3 x 256 units."""
