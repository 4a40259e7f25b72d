"""The command line: data goes to standard output, and everything else to standard error."""

import argparse
import io
import os
import sys
from collections.abc import Sequence


class _ShowVersion(argparse.Action):
    def __call__(self, parser: argparse.ArgumentParser, *_: object, **__: object) -> None:
        from importlib.metadata import version  # Slow, so only when asked.

        print(f"fluxcrawl {version('fluxcrawl')}")
        parser.exit()


def make_parser() -> argparse.ArgumentParser:
    # Imported here, since every worker process imports this module again.
    from fluxcrawl.commands import bundle, check, crawl, export, frontier, run, status, topics

    parser = argparse.ArgumentParser(
        prog="fluxcrawl",
        description="A fast, polite web crawler that resumes where it stopped.",
        epilog="Start with: fluxcrawl crawl https://example.com/ --out crawl",
    )
    parser.add_argument("--version", action=_ShowVersion, nargs=0, help="show the version")
    commands = parser.add_subparsers(metavar="COMMAND", required=True)
    for command in (crawl, run, check, bundle, status, export, frontier, topics):
        command.register(commands)
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    from crawlstore.database import StoreError
    from flux import FluxError
    from fluxcrawl import logs
    from fluxcrawl.errors import CommandError, UsageError
    from frontier_client import FrontierError
    from topology.records import FatalError, RefusedError

    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    parser = make_parser()
    args, rest = parser.parse_known_args(argv)
    if hasattr(args, "urls") and not any(word.startswith("-") for word in rest):
        args.urls += rest  # argparse takes only the URLs that come before the first option.
    elif rest:
        parser.error(f"unrecognized arguments: {' '.join(rest)}")
    logs.configure(getattr(args, "log_level", None) or [], getattr(args, "log_format", "text"))
    try:
        args.run(args)
        sys.stdout.flush()
    except (UsageError, FluxError, RefusedError) as error:
        logs.error(str(error))
        return 2
    except (CommandError, FatalError, StoreError, FrontierError) as error:
        logs.error(str(error))
        return 1
    except BrokenPipeError:  # `| head` has seen enough. Keep Python from complaining at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except OSError as error:
        logs.error(f"{error.filename or 'cannot write'}: {error.strerror or error}.")
        return 1
    except KeyboardInterrupt:
        return 130
    return 0
