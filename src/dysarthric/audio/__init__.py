"""Reading recordings, and turning any audio into the mono audio that models take."""

from dysarthric.audio.files import MAX_SECONDS, AudioFile, encode_wav, read
from dysarthric.audio.microphone import microphone
from dysarthric.audio.mono import SPEECH_RATE, conform

__all__ = ["MAX_SECONDS", "SPEECH_RATE", "AudioFile", "conform", "encode_wav", "microphone", "read"]
