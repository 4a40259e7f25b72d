"""Reads the JSON files that configure parse filters."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from crawlkit import user_files
from crawlkit.extraction.mistakes import Mistake


def read_json(name: str, folders: Sequence[Path]) -> tuple[Path, Any]:
    path = user_files.find(name, folders)
    try:
        return path, json.loads(user_files.read_text(path))
    except json.JSONDecodeError as error:
        raise Mistake(f"{path}:{error.lineno}: this is not JSON: {error.msg}.") from None
    except RecursionError:
        raise Mistake(f"{path} is nested too deeply.") from None
