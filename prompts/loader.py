"""Loading Jinja templates, a user's own before the built-in ones."""

from collections.abc import Collection
from dataclasses import dataclass
from json.encoder import encode_basestring
from pathlib import Path

from jinja2 import StrictUndefined, Template, TemplateError, meta
from jinja2.sandbox import SandboxedEnvironment

from a3e.errors import A3EError
from a3e.jsontext import digest
from a3e.stimuli.reading import open_text

_BUILT_IN = Path(__file__).parent
_OPTIONAL = {"a3e/relational_alignment": ("entities",)}
"""The variables that a user's template is free to leave out."""


def _quoted(text: str) -> str:
    """Text as a JSON string, which can neither end its quotes nor spell a chat control token."""
    return encode_basestring(text).replace("<", "\\u003c").replace("[INST", "[ INST")


def _numbered(texts: list[str], letter: str = "") -> str:
    return "\n".join(f"{letter}{number} {_quoted(text)}" for number, text in enumerate(texts, 1))


_jinja = SandboxedEnvironment(undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True)
_jinja.filters.update(quoted=_quoted, numbered=_numbered)


@dataclass(frozen=True)
class Prompt:
    path: Path
    source: str
    template: Template

    def render(self, **values: object) -> str:
        try:
            return self.template.render(values)
        except (TemplateError, TypeError) as error:
            raise A3EError(f"The prompt {self.path} cannot be filled in: {error}") from error


class Prompts:
    """Hands out prompts by name, such as `a3e/entity_analysis`, and notes the hash of each."""

    def __init__(self, overrides: Path | None = None) -> None:
        self.hashes: dict[str, str] = {}
        self._overrides = _find_overrides(overrides) if overrides else {}

    def __getitem__(self, name: str) -> Prompt:
        return self.get(name)

    def get(self, name: str, optional: Collection[str] = ()) -> Prompt:
        """A user's template must use the built-in one's variables, `optional` ones aside."""
        built_in = _BUILT_IN / f"{name}.txt"
        path = self._overrides.get(name, built_in)
        source = _read(path)
        try:
            template = _jinja.from_string(source)
        except TemplateError as error:
            raise A3EError(f"The prompt {path} is not a valid template: {error}") from error
        if path != built_in:
            optional = (*optional, *_OPTIONAL.get(name, ()))
            used, expected = _variables(source), _variables(_read(built_in))
            _check_variables(path, used.difference(optional), expected.difference(optional))
        self.hashes[name] = digest(source)
        return Prompt(path, source, template)


def copy_templates(folder: Path) -> int:
    """Copy the built-in templates that `folder` lacks, and return how many that was."""
    copies = {folder / f"{name}.txt": path for name, path in _templates_in(_BUILT_IN).items()}
    missing = [copy for copy in copies if not copy.exists()]
    for copy in missing:
        copy.parent.mkdir(parents=True, exist_ok=True)
        copy.write_bytes(copies[copy].read_bytes())
    return len(missing)


def _templates_in(folder: Path) -> dict[str, Path]:
    paths = sorted(folder.rglob("[!.]*.txt"))
    return {path.relative_to(folder).with_suffix("").as_posix(): path for path in paths}


def _find_overrides(folder: Path) -> dict[str, Path]:
    overrides, known = _templates_in(folder), _templates_in(_BUILT_IN)
    choices = f"The prompts are {', '.join(f'{name}.txt' for name in known)}."
    if not overrides:
        raise A3EError(f"There are no prompt files in {folder}. {choices}")
    if unknown := sorted(overrides.keys() - known.keys()):
        raise A3EError(f"{overrides[unknown[0]]} overrides no prompt. {choices}")
    return overrides


def _read(path: Path) -> str:
    with open_text(path) as file:
        return file.read().replace("\r\n", "\n")


def _variables(source: str) -> set[str]:
    return meta.find_undeclared_variables(_jinja.parse(source))


def _check_variables(path: Path, used: set[str], expected: set[str]) -> None:
    if used != expected:
        raise A3EError(
            f"The prompt {path} must use the variables {', '.join(sorted(expected)) or 'none'}; "
            f"it uses {', '.join(sorted(used)) or 'none'}."
        )
