from .fitting import Fitted as Fitted
from .fitting import Standing as Standing
from .fitting import fit as fit
from .labelled import Labelled as Labelled
from .labelled import read_labelled as read_labelled
