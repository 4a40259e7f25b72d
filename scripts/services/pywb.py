"""pywb, which replays WARC files."""

import os
import subprocess
from pathlib import Path
from typing import NoReturn

from services.downloads import downloaded


def run_pywb(port: int, folder: Path) -> NoReturn:
    """Serve the `*.warc.gz` in `folder` as the collection `crawl`, indexed by pywb itself."""
    tools = downloaded("pywb") / "bin"
    os.chdir(folder)
    (folder / "config.yaml").write_text(
        "collections: {crawl: {index_paths: ./index.cdxj, archive_paths: ./}}\n"
    )
    files = sorted(file.name for file in folder.glob("*.warc.gz"))
    subprocess.run(
        [tools / "cdx-indexer", "-j", "-s", "-p", "-o", "index.cdxj", *files], check=True
    )
    os.execv(tools / "wayback", ["wayback", "--bind", "127.0.0.1", "--port", str(port)])
