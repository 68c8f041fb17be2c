from . import blstm_aai as blstm_aai
from . import cyclegan_vc2 as cyclegan_vc2
from . import gated as gated
from . import wav2vec2_ctc as wav2vec2_ctc
from . import whisper as whisper
from . import xvector as xvector
from .ctc_model import CTCModel as CTCModel
