from .files import invert_files as invert_files
from .inverter import Inverter as Inverter
from .learning import train as train
from .recipe import PAPER_RECIPE as PAPER_RECIPE
from .recipe import SYSTEMS as SYSTEMS
from .recipe import InversionRecipe as InversionRecipe
from .report import InversionReport as InversionReport
