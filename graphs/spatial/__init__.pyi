from .study import label_pipeline as label_pipeline
from .study import study_pipeline as study_pipeline
from .study import validity_pipeline as validity_pipeline
