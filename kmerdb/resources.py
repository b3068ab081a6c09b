"""Folders of the repository that the wheel carries along."""

from pathlib import Path


def shipped(folder: str) -> Path:
    """A wheel has the folder inside the package; a checkout has it beside the package."""
    package = Path(__file__).parent
    return package / folder if (package / folder).is_dir() else package.parent / folder
