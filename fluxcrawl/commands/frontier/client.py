"""The settings of the commands that talk to a server, and their connection."""

from argparse import Namespace
from typing import Any

from flux.validation import read_config
from frontier_client.remote import RemoteFrontier
from frontier_server.access import FrontierSettings
from topology.settings import Settings


def read_client_config(args: Namespace, *more: type[Settings]) -> dict[str, Any]:
    """A crawl's own settings file serves these commands too. Their options outrank it."""
    config = read_config(args.conf, args.overrides, [FrontierSettings, *more])
    options = {"urlfrontier.address": args.address, "urlfrontier.crawlid": args.crawl_id}
    given = {key: value for key, value in options.items() if value}
    return {key: value for key, value in config.items() if key.lower() not in given} | given


def connect(settings: FrontierSettings) -> RemoteFrontier:
    return RemoteFrontier.connect(settings.connection, fail_fast=True)
