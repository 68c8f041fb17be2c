"""Telling speech from pauses, in a recording or a live stream, erring towards speech.

Sound is measured against the background, band by band, and never against a fixed level or the
loudest word. So a whisper beside a shout is kept.
"""

from dysarthric.vad.calibration import Calibration
from dysarthric.vad.detector import Burst, Detector, Pause
from dysarthric.vad.offline import MARGIN_SECONDS, speech_frames
from dysarthric.vad.voicing import has_pitch

__all__ = [
    "MARGIN_SECONDS",
    "Burst",
    "Calibration",
    "Detector",
    "Pause",
    "has_pitch",
    "speech_frames",
]
