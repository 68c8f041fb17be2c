from .finetuning import finetune as finetune
from .personal import Personal as Personal
from .personalization import check_enrolment as check_enrolment
from .personalization import personalize as personalize
from .recipe import Recipe as Recipe
from .report import Gain as Gain
from .report import TrainingReport as TrainingReport
