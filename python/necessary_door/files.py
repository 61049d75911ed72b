"""Writing files that an interruption must not leave half done."""

import os
from pathlib import Path


def replace(path: Path, text: str) -> None:
    # The door passes over hidden files among the allowlists.
    staged = path.with_name(f".{path.name}.new")
    try:
        with staged.open("w", encoding="utf-8", newline="") as file:
            file.write(text)
            file.flush()
            os.fsync(file.fileno())
        staged.replace(path)
    finally:
        staged.unlink(missing_ok=True)
