from .learning import train as train
from .recognizer import FrameModel as FrameModel
from .recognizer import FrameRecognizer as FrameRecognizer
from .recognizer import FrontEnd as FrontEnd
