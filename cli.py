"""Launcher for a checkout: python cli.py annotate stories.jsonl"""

import os
import sys
from importlib.util import find_spec
from pathlib import Path

if __name__ == "__main__":
    if find_spec("a3e") is None:
        installed = Path(__file__).resolve().parent / ".venv" / "bin" / "a3e"
        if not installed.exists():
            sys.exit("a3e is not installed yet: run `make install` in its folder.")
        os.execv(installed, [str(installed), *sys.argv[1:]])

    from a3e.commands import main

    main()
