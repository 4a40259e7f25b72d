"""Gives a job's new seeds their own depth and metadata, where a link had reached them first."""

import asyncio
import functools
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from bolts.link_follower import FollowerSettings, LinkFollower
from flux.loading.classes import load_class
from frontier_client import FrontierUrl


def make_seeds(urls: list[FrontierUrl], config: Mapping[str, Any], folders: Sequence[Path]) -> None:
    """It may judge the links of many pages again, so run it in another process."""

    async def follow() -> None:
        find_class = functools.partial(load_class, folders=folders)
        async with LinkFollower(FollowerSettings.read(config), folders, find_class) as follower:
            await follower.follow(urls, seeds=True)

    asyncio.run(follow())
