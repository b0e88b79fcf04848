from .card import write_card as write_card
from .ledger import Ledger as Ledger
from .ledger import Limits as Limits
from .loop import synthesis_pipeline as synthesis_pipeline
from .plan import Plan as Plan
from .plan import read_bases as read_bases
from .report import OUTCOMES as OUTCOMES
from .report import report_on as report_on
