"""The command line. `main` picks a module of `commands/`, and turns errors into exit codes.

Data goes to standard output, and everything else to standard error through `logs.py`.
"""

import argparse
import atexit
import contextlib
import gc
import importlib
import io
import os
import sys
from collections.abc import Callable, Sequence

COMMANDS = (
    *("crawl", "run", "check", "inspect", "bundle", "migrate", "status", "export"),
    *("report", "process", "rank", "index", "search", "serve", "keys", "frontier", "topics"),
)
# On a damaged folder, these commands print what is intact and then fail.
_READERS = ("status", "export", "report", "search")


class _ShowVersion(argparse.Action):
    def __call__(self, parser: argparse.ArgumentParser, *_: object, **__: object) -> None:
        from importlib.metadata import version  # Slow, so only when asked.

        print(f"fluxcrawl {version('fluxcrawl')}")
        parser.exit()


def make_parser(first_word: str = "") -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="fluxcrawl",
        description="A fast, polite web crawler that resumes where it stopped.",
        epilog="Start with: fluxcrawl crawl https://example.com/ --out crawl",
    )
    parser.add_argument("--version", action=_ShowVersion, nargs=0, help="show the version")
    commands = parser.add_subparsers(metavar="COMMAND", required=True)
    # Import only the command that is run, to keep start-up short.
    for name in [first_word] if first_word in COMMANDS else COMMANDS:
        importlib.import_module(f"fluxcrawl.cli.commands.{name}").register(commands)
    return parser


def main(argv: Sequence[str] | None = None, on_error: Callable[[str], None] | None = None) -> int:
    """Returns the exit code. `on_error` takes the message of a failure, in place of the log."""
    # Looking for garbage among the modules, as they load and again at exit, takes 0.1 s.
    gc.disable()
    atexit.register(gc.freeze)
    # Loading numpy starts a thread for each core, and each spins for 0.1 s. We use none of them.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

    from crawlkit.extras import MissingExtraError
    from crawlstore import damage
    from crawlstore.database import StoreError
    from flux import FluxError
    from fluxcrawl.cli import logs
    from fluxcrawl.errors import CommandError, UsageError
    from frontier_client import FrontierError
    from topology.records import FatalError, RefusedError

    # Windows would write to a file or a pipe in a code page that lacks most characters.
    encoding = "utf-8" if sys.platform == "win32" else None
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding=encoding, errors="backslashreplace")
    argv = sys.argv[1:] if argv is None else argv
    parser = make_parser(*argv[:1])
    gc.freeze()
    gc.set_threshold(20_000)
    gc.enable()
    if not argv:
        parser.print_help(sys.stderr)
        return 2
    args, rest = parser.parse_known_args(argv)
    if hasattr(args, "urls") and not any(word.startswith("-") for word in rest):
        args.urls += rest  # argparse takes only the URLs that come before the first option.
    elif rest:
        args.parser.error(f"unrecognized arguments: {' '.join(rest)}")
    logs.configure(getattr(args, "log_level", None) or [], getattr(args, "log_format", "text"))
    fail = on_error or logs.error
    try:
        with contextlib.ExitStack() as stack:
            found = stack.enter_context(damage.tolerated()) if argv[0] in _READERS else []
            args.run(args)
        sys.stdout.flush()
        if found:
            more = [f"{len(found) - 10:,} more parts are damaged"] if len(found) > 10 else []
            findings = "; ".join(found[:10] + more)
            raise StoreError(f"this is incomplete: {findings}. {damage.FIX}")
    except (UsageError, FluxError, RefusedError, MissingExtraError) as error:
        fail(str(error))
        return 2
    except (CommandError, FatalError, StoreError, FrontierError) as error:
        fail(str(error))
        return 1
    except BrokenPipeError:  # `| head` has seen enough. Keep Python from complaining at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except OSError as error:
        fail(f"{error.filename or 'cannot write'}: {error.strerror or error}.")
        return 1
    except KeyboardInterrupt:
        return 130
    return 0
