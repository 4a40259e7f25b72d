"""`fluxcrawl keys`: manage the clients' keys of a running service, through its API."""

import argparse
import http.client
import json
import os
import urllib.error
import urllib.request
from collections.abc import Iterator
from typing import Any

from fluxcrawl.cli import logs
from fluxcrawl.cli.commands import options
from fluxcrawl.errors import CommandError, UsageError
from fluxcrawl.sizes import as_size, read_size
from topology.settings import split_words

_VARIABLE = "FLUXCRAWL_API_KEY"
_PATIENCE_S = 60


def register(commands: options.Commands) -> None:
    parser = options.add_command(commands, "keys", "manage a running service's keys", run)
    parser.add_argument("action", choices=_ACTIONS, help="create prints the new key")
    parser.add_argument("name", nargs="?", metavar="NAME", help="the key's name, or its id")
    parser.add_argument(
        "--url",
        default="http://127.0.0.1:8080",
        help=f"the service (default: %(default)s); {_VARIABLE} must hold the operator's key",
    )
    allowed = parser.add_argument_group("what a key is allowed, for create and change")
    for flag, meaning in (
        ("--hosts", "private hosts, *.domains and ranges that it may reach"),
        ("--recipients", "addresses, *@domains, numbers and callback URLs that it may notify"),
    ):
        allowed.add_argument(
            flag, action="append", metavar="A,B", help=f'all the {meaning}; "" for none'
        )
    allowed.add_argument("--quota", metavar="SIZE", help="its storage, such as 50GB, or default")


def run(args: argparse.Namespace) -> None:
    if (args.name is None) != (args.action == "list"):
        raise UsageError(f"`keys {args.action}` takes {'a' if args.name is None else 'no'} name.")
    if args.action in ("list", "revoke") and _allowance(args):
        raise UsageError("--hosts, --recipients and --quota are for `keys create` and `change`.")
    _ACTIONS[args.action](args)


def _list(args: argparse.Namespace) -> None:
    for key in _keys(args):
        _show(key)


def _create(args: argparse.Namespace) -> None:
    print(_call(args, "POST", "", {"name": args.name} | _allowance(args))["key"])
    logs.say("Copy the key now. It cannot be shown again.")


def _change(args: argparse.Namespace) -> None:
    if not (changes := _allowance(args)):
        raise UsageError("say what to change, with --hosts, --recipients or --quota.")
    _show(_call(args, "PATCH", f"/{_id_of(args)}", changes))


def _revoke(args: argparse.Namespace) -> None:
    _call(args, "DELETE", f"/{_id_of(args)}")


_ACTIONS = {"list": _list, "create": _create, "change": _change, "revoke": _revoke}


def _show(key: dict[str, Any]) -> None:
    storage = key["storage"]
    name = "".join(letter if letter.isprintable() else "?" for letter in key["name"])
    print(f"{name} ({key['id']})")
    print(f"  storage     {as_size(storage['used_bytes'])} of {as_size(storage['quota_bytes'])}")
    for field in ("hosts", "recipients"):
        print(f"  {field:<11} {', '.join(key[field]) or 'none'}")


def _allowance(args: argparse.Namespace) -> dict[str, Any]:
    lists = {"hosts": args.hosts, "recipients": args.recipients}
    given: dict[str, Any] = {field: split_words(words) for field, words in lists.items() if words}
    if args.quota is not None:
        try:
            given["quota_bytes"] = None if args.quota == "default" else read_size(args.quota)
        except ValueError as error:
            raise UsageError(f"--quota: {error}") from None
    return given


def _id_of(args: argparse.Namespace) -> str:
    wanted = args.name.casefold()
    found = [key["id"] for key in _keys(args) if wanted in (key["id"], key["name"].casefold())]
    if not found:
        raise UsageError(f"no key has the name or id {args.name!r}. See `fluxcrawl keys list`.")
    if found[1:]:
        raise UsageError(f"several keys have this name. Give an id: {', '.join(found)}.")
    return str(found[0])


def _keys(args: argparse.Namespace) -> Iterator[dict[str, Any]]:
    page = _call(args, "GET", "")
    yield from page["items"]
    while page["next"]:
        page = _call(args, "GET", f"?cursor={page['next']}")
        yield from page["items"]


def _call(args: argparse.Namespace, method: str, path: str, body: object = None) -> Any:
    if not (key := os.environ.get(_VARIABLE, "").strip()):
        raise UsageError(f"set {_VARIABLE} to the operator's key.")
    root = (args.url if "://" in args.url else f"http://{args.url}").rstrip("/")
    data = None if body is None else json.dumps(body).encode()
    try:
        request = urllib.request.Request(f"{root}/api/v1/keys{path}", data, method=method)
        request.add_header("Content-Type", "application/json")
        # Neither a redirect's target nor the crawler's proxy is to see the key.
        request.add_unredirected_header("Authorization", f"Bearer {key}")
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with opener.open(request, timeout=_PATIENCE_S) as response:
            return json.loads(response.read() or "null")
    except urllib.error.HTTPError as error:
        with error:
            if error.headers.get_content_type() != "application/problem+json":
                raise CommandError(f"{root} answered HTTP {error.code}. Check --url.") from None
            kind = UsageError if error.code < 500 else CommandError
            raise kind(json.load(error)["detail"]) from None
    except (OSError, ValueError, http.client.HTTPException) as error:
        cause = getattr(error, "reason", None) or type(error).__name__  # Its text may hold the key.
        raise CommandError(f"no service answers at {root} ({cause}). Check --url.") from None
