from .likeness import NearDuplicates as NearDuplicates
from .recording import record_attempts as record_attempts
from .reviewing import review_annotation as review_annotation
from .screening import screen_target as screen_target
from .writing import write_target as write_target
