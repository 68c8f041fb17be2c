"""Error rates, with intervals and a significance test that respect speakers and takes."""

from dysarthric.metrics import normalizers, sap, wer_wrr
from dysarthric.metrics.distortion import mel_cepstral_distortion, modulation_spectrum_distance
from dysarthric.metrics.leakage import Overlap, overlap
from dysarthric.metrics.rejection import Rejection, rejection_curve
from dysarthric.metrics.resampling import Interval
from dysarthric.metrics.summary import Difference, Summary, Tally
from dysarthric.metrics.wer_wrr import (
    ErrorCounts,
    WordPair,
    align,
    cer,
    confusions,
    count_errors,
    wer,
    wrr,
)

__all__ = [
    "Difference",
    "ErrorCounts",
    "Interval",
    "Overlap",
    "Rejection",
    "Summary",
    "Tally",
    "WordPair",
    "align",
    "cer",
    "confusions",
    "count_errors",
    "mel_cepstral_distortion",
    "modulation_spectrum_distance",
    "normalizers",
    "overlap",
    "rejection_curve",
    "sap",
    "wer",
    "wer_wrr",
    "wrr",
]
