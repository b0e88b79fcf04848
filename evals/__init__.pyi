from .scripted import ScriptedServer as ScriptedServer
from .scripted import completion as completion
from .scripted import scripted_a3e as scripted_a3e
from .scripted_synthesis import ScriptedGenerator as ScriptedGenerator
from .scripted_synthesis import wanted_in as wanted_in
