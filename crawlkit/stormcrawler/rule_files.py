"""StormCrawler's files of rules: regex filters, regex normalisers and fast filters."""

import contextlib
import json
import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple
from xml.parsers import expat

from crawlkit.metadata import Metadata
from crawlkit.patterns import PatternSet
from crawlkit.stormcrawler.java_regex import java_regex, java_replacer
from crawlkit.urls import host_of, normalize
from crawlkit.user_files import parse_json, read_text
from topology.settings import ConfigError

_FAST_RULE = re.compile(r"(allow|deny)path(query)?\s+(.+)", re.IGNORECASE | re.DOTALL)


class RuleError(ConfigError):
    """The message starts with the file and line."""


@contextlib.contextmanager
def located(path: Path, line: int) -> Iterator[None]:
    try:
        yield
    except RuleError:
        raise
    except ValueError as error:
        raise RuleError(f"{path}:{line}: {str(error).removesuffix('.')}.") from None


class JsonFile:
    """A JSON file that can say on which line a value is, for error messages."""

    def __init__(self, path: Path) -> None:
        self.path, self._text, self._place, self.line = path, read_text(path), 0, 1
        self.content = parse_json(self._text, path)

    def at(self, value: object) -> contextlib.AbstractContextManager[None]:
        """Blames errors on the next line that has `value`. Ask in the order of the file."""
        found = self._text.find(json.dumps(value, ensure_ascii=False), self._place)
        if found >= 0:
            self.line += self._text.count("\n", self._place, found)
            self._place = found + 1
        return located(self.path, self.line)


def lowered(entry: Any) -> dict[str, Any]:
    """A JSON object, for looking up its keys in any letter case. Anything else has none."""
    return {key.lower(): value for key, value in entry.items()} if isinstance(entry, dict) else {}


class RegexRule(NamedTuple):
    accepts: bool
    regex: re.Pattern[str]


def regex_rule(text: str) -> RegexRule:
    if not text.startswith(("+", "-")):
        raise ValueError(f"the rule {text!r:.80} must start with + to accept or - to reject")
    return RegexRule(text[0] == "+", java_regex(text[1:]))


def read_regex_rules(path: Path, notices: list[str]) -> Iterator[RegexRule]:
    for number, line in enumerate(read_text(path).split("\n"), start=1):
        if line[:1].isspace():
            if line.lstrip().startswith(("+", "-")):
                notices.append(f"{path}:{number}: this rule is indented, so it is ignored.")
        elif line and not line.startswith("#"):
            with located(path, number):
                rule = regex_rule(line.rstrip())
            yield rule


def first_hit(rules: Sequence[RegexRule]) -> Callable[[str], bool]:
    """A test of whether the first rule that matches a URL accepts it."""
    patterns = PatternSet([rule.regex for rule in rules])
    return lambda url: (index := patterns.first_in(url)) is not None and rules[index].accepts


def read_replacers(path: Path, notices: list[str]) -> list[Callable[[str], str]]:
    parser, replacers = expat.ParserCreate(), []
    texts, lines, inside = defaultdict[str, str](str), dict[str, int](), [""]

    def start(written: str, _attributes: object) -> None:
        name = written.lower()
        if inside == [""] and name != "regex-normalize":
            refuse("the root element must be regex-normalize")
        if name not in ("regex-normalize", "regex", "pattern", "substitution"):
            notices.append(f"{path}:{parser.CurrentLineNumber}: <{written}> has no effect.")
        inside.append(name)
        lines[name] = parser.CurrentLineNumber

    def text(data: str) -> None:
        texts[inside[-1]] += data

    def end(_name: str) -> None:
        if inside.pop() == "regex":
            # No URL holds white space, so any around these is the file's layout.
            pattern, substitution = texts["pattern"].strip(), texts["substitution"].strip()
            if not pattern:
                refuse("a regex needs a pattern")
            with located(path, lines["pattern"]):
                replacers.append(java_replacer(pattern, substitution))
            texts.clear()

    def refuse(cause: str) -> None:
        raise RuleError(f"{path}:{parser.CurrentLineNumber}: {cause}.")

    parser.StartElementHandler, parser.EndElementHandler = start, end
    parser.CharacterDataHandler = text
    parser.EntityDeclHandler = lambda *_: refuse("entities are not supported")
    try:
        parser.Parse(read_text(path), True)
    except expat.ExpatError as error:
        cause = expat.errors.messages[error.code]
        raise RuleError(f"{path}:{error.lineno}: this is not XML: {cause}.") from None
    return replacers


class _FastRule(NamedTuple):
    denies: bool
    with_query: bool
    regex: re.Pattern[str]


class _FastRules:
    """The rules of one scope, searched for all at once."""

    def __init__(self, rules: Sequence[_FastRule]) -> None:
        self._rules = rules
        self._in_path = [index for index, rule in enumerate(rules) if not rule.with_query]
        self._in_target = [index for index, rule in enumerate(rules) if rule.with_query]
        self._path_set = PatternSet([rules[index].regex for index in self._in_path])
        self._target_set = PatternSet([rules[index].regex for index in self._in_target])

    def denies(self, target: str) -> bool:
        hits = []
        if (found := self._path_set.first_in(target.partition("?")[0])) is not None:
            hits.append(self._in_path[found])
        if (found := self._target_set.first_in(target)) is not None:
            hits.append(self._in_target[found])
        return bool(hits) and self._rules[min(hits)].denies


class FastFilter:
    """Rules by host, domain or metadata. The first hit settles a scope, and any scope can deny."""

    def __init__(self, path: Path) -> None:
        file, by_scope = JsonFile(path), defaultdict[str, list[_FastRule]](list)
        for entry in file.content if isinstance(file.content, list) else [None]:
            fields = lowered(entry)
            scope, patterns = fields.get("scope"), fields.get("patterns")
            with file.at(scope):
                if not isinstance(scope, str) or not isinstance(patterns, list):
                    raise ValueError('write a list of {"scope": ..., "patterns": [...]}')
                name = _scope_name(scope)
            for pattern in patterns:
                with file.at(pattern):
                    by_scope[name].append(_fast_rule(str(pattern)))
        self._scopes = {name: _FastRules(rules) for name, rules in by_scope.items()}

    def accepts(self, url: str, metadata: Metadata) -> bool:
        host, target = host_of(url), "/" + url.split("/", 3)[3]
        labels = host.split(".")
        scopes = ["global", f"host:{host}"]
        scopes += (f"domain:{'.'.join(labels[start:])}" for start in range(len(labels)))
        scopes += (f"metadata:{key}={value}".lower() for key in metadata for value in metadata[key])
        return not any(rules.denies(target) for rules in map(self._scopes.get, scopes) if rules)


def _scope_name(scope: str) -> str:
    kind, _, rest = (part.strip() for part in scope.lower().partition(":"))
    if kind in ("host", "domain") and "/" not in rest and (url := normalize(f"http://{rest}/")):
        return f"{kind}:{host_of(url)}"
    if kind == "metadata" and "=" in rest[1:]:
        return f"{kind}:{rest}"
    if kind == "global" and not rest:
        return kind
    raise ValueError("a scope is GLOBAL, host:NAME, domain:NAME or metadata:KEY=VALUE")


def _fast_rule(text: str) -> _FastRule:
    if not (match := _FAST_RULE.fullmatch(text.strip())):
        raise ValueError(
            f"{text!r:.80} must be DenyPath, DenyPathQuery, AllowPath or AllowPathQuery, "
            "and a regular expression"
        )
    return _FastRule(match[1].lower() == "deny", bool(match[2]), java_regex(match[3]))
