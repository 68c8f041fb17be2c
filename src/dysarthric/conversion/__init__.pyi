from .converter import Converter as Converter
from .files import convert_files as convert_files
from .files import load_voice as load_voice
from .learning import train as train
from .recipe import ConversionRecipe as ConversionRecipe
from .report import ConversionReport as ConversionReport
from .voice import Voice as Voice
