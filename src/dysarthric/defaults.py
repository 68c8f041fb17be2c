"""Names that the command line shows in its help, kept free of imports so that it starts at once."""

DEFAULT_MODEL = "facebook/wav2vec2-base-960h"
"""The hub name of the recogniser that is used when none is named."""
JOINT_WHISPER = "openai/whisper-small"
DEFAULT_PRESET = "fast"
PROTOCOL_PRESET = "exact"
PRESETS = ("fast", "accurate", "exact")
PERSONAL_MINUTES = 5.0
CONVERTER_SIZES = ("small", "paper")
REPORT = "report.html"
FUSION_RECORD = "fusion.json"

NORMALIZER = "standard-2"
"""The name of the text normalizer that scores use."""
