import os

import pytest
from hypothesis import settings

from a3e.evals import ScriptedServer

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def own_folder(tmp_path, monkeypatch):
    """Every test works in an empty folder, without the developer's keys and settings."""
    monkeypatch.chdir(tmp_path)
    for name in list(os.environ):
        if name.startswith(("A3E_", "OPENAI_")):
            monkeypatch.delenv(name)


@pytest.fixture
def server():
    with ScriptedServer() as running:
        yield running
