"""Sensor maps, which say what each coil was glued to."""

import re
from collections.abc import Mapping

from dysarthric.ema.raw import Raw
from dysarthric.errors import DysarthricError

_ARTICULATORS = "upper_lip={} lower_lip={} jaw={} tongue_tip={} tongue_middle={} tongue_back={}"

TORGO = _ARTICULATORS.format(6, 7, 8, 3, 2, 1)
"""TORGO's usual sensor map. It is known to hold for F03, F04, MC01 and MC04."""

MOCHA = _ARTICULATORS.format("ul", "ll", "li", "tt", "tb", "td")
HASKINS = _ARTICULATORS.format("UL", "LL", "JAW", "TT", "TB", "TR")

_PAIR = re.compile(r"(\w[\w -]*?) ?[=:] ?(\w+)(?:[ ,;|]+|$)")
_AXES = re.compile(r"(?!.*(.).*\1)[xyz]{2,3}")


def mapped(raw: Raw, sensors: str | Mapping[str, int | str]) -> Raw:
    """The channels that a map picks, by articulator. ``x`` is front to back and ``z`` is up."""
    chosen = _parse(sensors) if isinstance(sensors, str) else dict(sensors)
    axes = str(chosen.pop("axes", "xz")).lower()
    if not _AXES.fullmatch(axes):
        raise DysarthricError(f"the sensor map's axes must be two or three of xyz, not {axes!r}")
    chosen = chosen or _parse(raw.sensors)
    if not chosen:
        raise DysarthricError("the sensor map names no sensor")
    columns = {_bare(name): at for at, name in enumerate(raw.names)}
    picked = {}
    for articulator, sensor in chosen.items():
        for label, axis in zip("xz" if len(axes) == 2 else "xyz", axes, strict=True):
            if (key := _bare(f"{sensor}{axis}")) not in columns:
                raise DysarthricError(
                    f"the sensor map needs the channel {sensor}_{axis}, but the file has "
                    + ", ".join(raw.names)[:300]
                )
            picked[f"{articulator}_{label}"] = columns[key]
    return Raw(raw.values[:, list(picked.values())], raw.rate, tuple(picked))


def _parse(written: str) -> dict[str, int | str]:
    text, at = " ".join(written.split()), 0
    pairs: dict[str, int | str] = {}
    while at < len(text):
        if not (pair := _PAIR.match(text, at)):
            raise DysarthricError(
                f"write the sensor map as 'tongue_tip=3 jaw=8', not {written[:100]!r}"
            )
        name, at = re.sub("[ -]", "_", pair[1].lower()), pair.end()
        if name in pairs:
            raise DysarthricError(f"the sensor map names {name} twice")
        pairs[name] = pair[2]
    return pairs


def _bare(name: str) -> str:
    return re.sub(r"[\W_]", "", name.lower())
