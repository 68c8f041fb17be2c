"""Articulator tracks from electromagnetic articulography (EMA)."""

from dysarthric.ema.cleaning import Tracks
from dysarthric.ema.files import TrackFile, read
from dysarthric.ema.raw import TrackError
from dysarthric.ema.sensors import TORGO

__all__ = ["TORGO", "TrackError", "TrackFile", "Tracks", "read"]
