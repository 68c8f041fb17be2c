"""Finding the mouth in a video of a face. PyAV and OpenCV load on first use."""

from dysarthric.video.files import MAX_SECONDS, MouthFile, MouthTrack, is_video, track_mouth

__all__ = ["MAX_SECONDS", "MouthFile", "MouthTrack", "is_video", "track_mouth"]
