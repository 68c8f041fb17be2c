"""Recording a speaker's own corpus in a browser, with one key or switch."""

from dysarthric.recorder.prompts import read_prompts
from dysarthric.recorder.server import Server
from dysarthric.recorder.session import Session

__all__ = ["Server", "Session", "read_prompts"]
