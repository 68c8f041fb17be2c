from .dtmf import dtmf as dtmf
