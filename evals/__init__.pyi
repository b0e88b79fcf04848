from . import benchmarks as benchmarks
from . import labelling as labelling
from . import pages as pages
from . import spatial as spatial
from . import training as training
from .scripted import ScriptedServer as ScriptedServer
from .scripted import completion as completion
from .scripted import scripted_a3e as scripted_a3e
