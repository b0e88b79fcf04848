"""The wheel, outside the checkout and beside a user's own modules of the same names."""

import shutil
import subprocess
import sys
import sysconfig
import venv
import zipfile
from pathlib import Path

from support import ROOT, read_jsonl

FOLDERS = ("evals", "graphs", "models", "nodes", "prompts", "stimuli", "store")


def test_the_wheel_holds_every_file_and_works_beside_a_users_prompts_py(server, tmp_path):
    source = tmp_path / "source"
    for folder in (*FOLDERS, "src"):
        shutil.copytree(ROOT / folder, source / folder, ignore=shutil.ignore_patterns("*cache*_"))
    for name in ("pyproject.toml", "README.md"):
        shutil.copy(ROOT / name, source)
    files = [path for folder in FOLDERS for path in (source / folder).rglob("*") if path.is_file()]
    pip = [sys.executable, "-m", "pip", "--quiet"]
    subprocess.run([*pip, "wheel", "--no-deps", source], check=True)
    (wheel,) = Path().glob("a3e-*.whl")
    packed = set(zipfile.ZipFile(wheel).namelist())
    assert {f"a3e/{path.relative_to(source).as_posix()}" for path in files} <= packed

    # A path file lends the dependencies, but not the hook that makes the checkout importable.
    venv.create("env")
    libraries = next(Path("env").glob("lib/*/site-packages"))
    subprocess.run([*pip, "--python", "env/bin/python", "install", "--no-deps", wheel], check=True)
    (libraries / "lent.pth").write_text(sysconfig.get_path("purelib"))
    for folder in FOLDERS:
        Path(f"{folder}.py").write_text("raise SystemExit('the wrong module')")
    shutil.copy(ROOT / "examples" / "stories.jsonl", ".")
    command = ["env/bin/a3e", "annotate", "stories.jsonl", "--base-url", server.url]
    subprocess.run(command, check=True, env={"PYTHONPATH": "."})
    assert [row["annotation"]["status"] for row in read_jsonl("stories.annotated.jsonl")] == [
        "ok"
    ] * 12
