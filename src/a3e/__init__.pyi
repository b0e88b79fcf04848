from .errors import A3EError as A3EError
from .errors import PausedError as PausedError
from .graphs import Annotator as Annotator
from .graphs import Decision as Decision
from .schema import Annotation as Annotation
from .schema import Label as Label
