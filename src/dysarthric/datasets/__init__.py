"""Corpus readers and splits."""

from dysarthric.datasets import (
    audiofolder,
    common_voice,
    demo,
    download,
    easycall,
    fingerprints,
    haskins,
    inspection,
    kaldi,
    lhotse,
    librispeech,
    locales,
    manifest,
    nemo,
    pairs,
    sap,
    splits,
    torgo,
    torgo_hub,
    uaspeech,
)
from dysarthric.datasets.batch import transform_files
from dysarthric.datasets.detection import load_corpus
from dysarthric.datasets.export import export

__all__ = [
    "audiofolder",
    "common_voice",
    "demo",
    "download",
    "easycall",
    "export",
    "fingerprints",
    "haskins",
    "inspection",
    "kaldi",
    "lhotse",
    "librispeech",
    "load_corpus",
    "locales",
    "manifest",
    "nemo",
    "pairs",
    "sap",
    "splits",
    "torgo",
    "torgo_hub",
    "transform_files",
    "uaspeech",
]
