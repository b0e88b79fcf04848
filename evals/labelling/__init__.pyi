from .kappa import cohen_kappa as cohen_kappa
from .kappa import fleiss_kappa as fleiss_kappa
