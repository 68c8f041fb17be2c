"""Following a mouth through a video.

Detections are right on average but jitter. Optical flow is smooth and keeps up with a jerking head,
but drifts. So detections are averaged in a frame of reference that the flow carries along.
"""

from collections.abc import Iterable
from itertools import groupby

import cv2
import numpy as np
from numpy.typing import NDArray

from dysarthric.video.faces import Face, Finder
from dysarthric.video.files import Grey

# In widths of the face's box, from its centre, with y downwards.
_MOUTH, _MOUTH_CROP = 0.3j, 0.45
_RIGID_POINTS = (np.linspace(-0.28, 0.28, 6) + 1j * np.linspace(-0.3, 0.1, 4)[:, None]).ravel()
_DETECTION_SECONDS, _AVERAGED_SECONDS = 0.19, 1.0
# Flow alone is trusted for this long after a detection.
_UNSEEN_SECONDS = 0.7
_MOST_PIXEL_ERROR = 20


def follow(
    pictures: Iterable[tuple[float, Grey]],
) -> tuple[NDArray[np.float64], NDArray[np.complex128], NDArray[np.bool_]]:
    """Each picture's time, its mouth's pose as in ``MouthTrack``, and whether it had a face."""
    finder = Finder()
    before: Grey | None = None
    times: list[float] = []
    carried: list[Face] = []
    runs: list[int] = []
    seen: dict[int, Face] = {}  # Each detection, relative to the carried face.
    face: Face | None = None
    run, tried, last_seen = 0, -np.inf, -np.inf
    for number, (time, picture) in enumerate(pictures):
        was_followed = face is not None
        if face and before is not None:
            face = _moved(face, before, picture) if time - last_seen < _UNSEEN_SECONDS else None
        if time - tried >= _DETECTION_SECONDS or (was_followed and not face):
            tried = time
            guess = face and _absolute(seen[next(reversed(seen))], face)
            if found := finder.near(picture, guess) if guess else finder.anywhere(picture):
                run += not face
                face, last_seen = face or found, time
                seen[number] = _relative(found, face)
        times.append(time)
        carried.append(face or Face(0, 0))
        runs.append(run if face else 0)
        before = picture

    clock, is_found = np.array(times), np.array(runs, bool)
    poses = np.zeros((len(times), 2), np.complex128)
    for run, members in groupby(range(len(runs)), runs.__getitem__):
        if run:
            numbers = list(members)
            detected = [n for n in numbers if n in seen]
            offsets = np.array([seen[n] for n in detected])
            moments = clock[detected]
            for n in numbers:
                weights = np.exp(-0.5 * ((moments - clock[n]) / _AVERAGED_SECONDS) ** 2)
                centre, across = _absolute(weights @ offsets / weights.sum(), carried[n])
                poses[n] = centre + _MOUTH * across, _MOUTH_CROP * across
    if is_found.any():
        poses = np.column_stack([np.interp(clock, clock[is_found], p) for p in poses[is_found].T])
    return clock, poses, is_found


def _relative(face: Face, frame: Face) -> Face:
    return Face((face.centre - frame.centre) / frame.across, face.across / frame.across)


def _absolute(offset: Face, frame: Face) -> Face:
    return Face(frame.centre + offset[0] * frame.across, offset[1] * frame.across)


def _moved(face: Face, before: Grey, after: Grey) -> Face | None:
    """Carry a face along with its brow, eyes and nose, which speech does not move."""
    start = (face.centre + _RIGID_POINTS * face.across).astype(np.complex64)
    points = start.view(np.float32).reshape(-1, 1, 2)
    ends, status, errors = cv2.calcOpticalFlowPyrLK(before, after, points, points.copy())
    kept = (status.ravel() == 1) & (errors.ravel() < _MOST_PIXEL_ERROR)
    if kept.mean() < 0.5:
        return None
    matrix, _ = cv2.estimateAffinePartial2D(points[kept], ends[kept], method=cv2.LMEDS)
    if matrix is None:
        return None
    turn, shift = complex(*matrix[:, 0]), complex(*matrix[:, 2])
    return Face(turn * face.centre + shift, turn * face.across) if 0.8 < abs(turn) < 1.25 else None
