"""Files that are downloaded once, by pinned address and hash."""

import os
from dataclasses import dataclass
from pathlib import Path

from a3e.errors import A3EError

_GITHUB = "https://raw.githubusercontent.com"
_TIMEOUT_SECONDS = 30


@dataclass(frozen=True)
class PinnedFile:
    repository: str
    commit: str
    path: str
    sha256: str

    @property
    def url(self) -> str:
        """A3E_DATA_MIRROR stands in for GitHub's address; the hash holds for it too."""
        host = os.environ.get("A3E_DATA_MIRROR", "").rstrip("/") or _GITHUB
        return f"{host}/{self.repository}/{self.commit}/{self.path}"

    def fetch(self, hint: str = "") -> Path:
        """The file in A3E_DATA, or in the user's cache. `hint` ends the message if that fails."""
        import pooch  # Loads requests, which only a data set needs.

        folder = Path(os.environ.get("A3E_DATA") or pooch.os_cache("a3e")).expanduser()
        name = Path(self.path).name
        download = pooch.HTTPDownloader(timeout=_TIMEOUT_SECONDS)
        try:
            return Path(pooch.retrieve(self.url, self.sha256, name, folder, downloader=download))
        except (OSError, ValueError) as error:
            raise A3EError(
                f"Cannot download {self.url}: {_cause(error)}. "
                f"Get the file another way and save it as {folder / name}. {hint}".strip()
            ) from error


def _cause(error: Exception) -> str:
    if (response := getattr(error, "response", None)) is not None:
        return f"the server answered {response.status_code}"
    if hasattr(error, "request"):
        return f"there is no working connection to it ({type(error).__name__})"
    if isinstance(error, ValueError) and "hash" in str(error):
        return "what arrived does not have the pinned hash"
    return str(error).rstrip(".")
