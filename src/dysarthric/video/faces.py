"""Finding a face in one picture, with the cascades that OpenCV ships.

Points and vectors are complex numbers x + iy, so a product turns and scales them.
"""

import cmath
import math
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

from dysarthric import extras
from dysarthric.video.files import Grey

# The cascade accepts a face that leans by up to about 15 degrees.
_LEANS = tuple(map(math.radians, (0, 25, -25, 50, -50)))
_SEARCH_SIDE = 192
# Part of a face, or one at another lean, gets a few votes too.
_SURE_VOTES = 20
_FACE_SIDE, _MARGIN = 48, 1.5
_EYES_FACE_SIDE = 128


class Face(NamedTuple):
    """The centre of a face's box, and the vector across it from the picture's left to right."""

    centre: complex
    across: complex


def levelled(picture: Grey, centre: complex, across: complex, side: int) -> Grey:
    """The square with this centre and top edge, turned level: shape (side, side)."""
    # Sampling finely and then averaging keeps a large square from aliasing.
    fine = side * min(4, max(1, round(abs(across) / side)))
    step = across / fine
    corner = centre - step * (fine - 1) / 2 * (1 + 1j)
    matrix = np.array([[step.real, -step.imag, corner.real], [step.imag, step.real, corner.imag]])
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    square = cv2.warpAffine(picture, matrix, (fine, fine), None, flags, cv2.BORDER_REPLICATE)
    return np.asarray(cv2.resize(square, (side, side), interpolation=cv2.INTER_AREA), np.uint8)


class Finder:
    """Holds the cascades, which threads cannot share."""

    def __init__(self) -> None:
        self._faces, self._eyes = _cascade("frontalface_alt2"), _cascade("eye")

    def anywhere(self, picture: Grey) -> Face | None:
        """The largest face, upright or leaning, that spans an eighth of the picture or more."""
        height, width = picture.shape
        boxes: dict[Face, int] = {}
        for lean in _LEANS:
            whole = Face(complex(width, height) / 2, cmath.rect(max(width, height), lean))
            boxes |= _detect(self._faces, picture, whole, _SEARCH_SIDE, 1 / 8, 1)
            if sure := [box for box, votes in boxes.items() if votes >= _SURE_VOTES]:
                return self.near(picture, max(sure, key=lambda box: abs(box.across)))
        return self.near(picture, max(boxes, key=boxes.__getitem__)) if boxes else None

    def near(self, picture: Grey, guess: Face) -> Face | None:
        """The face of about this place and size, with the lean that its eyes show."""
        region, side = Face(guess.centre, guess.across * _MARGIN), round(_FACE_SIDE * _MARGIN)
        boxes = _detect(self._faces, picture, region, side, 0.75 / _MARGIN, 1.3 / _MARGIN)
        if not boxes:
            return None
        face = max(boxes, key=boxes.__getitem__)
        return Face(face.centre, face.across * self._turn(picture, face))

    def _turn(self, picture: Grey, face: Face) -> complex:
        """From the box's edge to the line of the eyes; 1 unless both are seen."""
        eyes = []
        for place in (-0.19 - 0.11j, 0.19 - 0.11j):
            region = Face(face.centre + place * face.across, face.across * 0.375)
            found = _detect(self._eyes, picture, region, round(_EYES_FACE_SIDE * 0.375), 0.4, 0.8)
            if not found:
                return 1
            eyes.append(max(found, key=found.__getitem__).centre)
        return cmath.rect(1, cmath.phase((eyes[1] - eyes[0]) / face.across))


def _cascade(name: str) -> "cv2.CascadeClassifier":
    path = Path(cv2.__file__).with_name("data") / f"haarcascade_{name}.xml"
    if not path.is_file():
        raise extras.missing("video", "this OpenCV has no face model")
    return cv2.CascadeClassifier(str(path))


def _detect(
    cascade: "cv2.CascadeClassifier",
    picture: Grey,
    region: Face,
    side: int,
    least: float,
    most: float,
) -> dict[Face, int]:
    """The boxes whose size is between these shares of the region's, with their votes."""
    smallest, largest = (round(least * side),) * 2, (round(most * side),) * 2
    square = levelled(picture, *region, side)
    boxes, votes = cascade.detectMultiScale2(square, 1.1, 2, minSize=smallest, maxSize=largest)
    step = region.across / side
    return {
        Face(region.centre + step * (complex(x, y) + (size - side) / 2 * (1 + 1j)), step * size): n
        for (x, y, size, _), n in zip(np.asarray(boxes).tolist(), votes, strict=True)
    }
