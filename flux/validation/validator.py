"""Finds every mistake in a configuration before anything runs, and reports them together."""

import logging
import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from flux.errors import Diagnostic, FluxError, Location, in_file_order
from flux.loading.document import FluxDocument
from flux.loading.filter_files import url_filter_warnings
from flux.loading.placeholders import Placeholders
from flux.reading import FluxReader
from flux.secret_masking import Secrets
from flux.validation.dry_run import DryRun, bad_values
from flux.validation.idle_settings import idle_settings
from flux.validation.unknown_keys import check_keys
from topology.settings import Declaration, Problem, Settings

log = logging.getLogger(__name__)


def validate(document: FluxDocument) -> list[str]:
    """Returns notices and warnings as lines to print, or raises `FluxError` with every error."""
    dry_run = DryRun(document)
    dry_run.run()
    diagnostics = [*document.diagnostics, *dry_run.diagnostics]
    problems = [*dry_run.problems, *url_filter_warnings(document)]
    if all(diagnostic.warning for diagnostic in diagnostics):
        problems += idle_settings(document, dry_run.declarations)
    return _report(document, dry_run.declarations, diagnostics, problems)


def read_config(
    conf_files: Sequence[Path], overrides: Sequence[str], settings_classes: Iterable[type[Settings]]
) -> dict[str, Any]:
    """Checked settings for a command that has no flux file. Warnings are logged."""
    reader = FluxReader(Placeholders())
    entries = reader.settings(conf_files, overrides)
    document = FluxDocument(entries=entries, files=tuple(reader.files))
    declarations: list[Declaration] = []
    problems: list[Problem] = []
    for settings in settings_classes:
        declarations += settings.declarations()
        problems += bad_values(settings, document)
    for line in _report(document, declarations, reader.diagnostics, problems):
        log.warning("%s", line)
    return document.config


def _report(
    document: FluxDocument,
    declarations: Sequence[Declaration],
    diagnostics: Iterable[Diagnostic],
    problems: Iterable[Problem],
) -> list[str]:
    secrets = Secrets(document, declarations)
    located = [_located(problem, document, secrets) for problem in problems]
    found = [*diagnostics, *located, *check_keys(document.entries, declarations)]
    found = in_file_order(secrets.scrub(found), document.files)
    if wrong := {diagnostic.at for diagnostic in found if not diagnostic.warning}:
        # A warning on the line of an error often explains it, as an unknown ${name} does.
        raise FluxError(*(diagnostic for diagnostic in found if diagnostic.at in wrong))
    return list(map(str, found))


def _located(problem: Problem, document: FluxDocument, secrets: Secrets) -> Diagnostic:
    message, key = problem.message, (problem.key or "").lower()
    entry = next((entry for entry in document.entries if entry.key.lower() == key), None)
    if entry and secrets.hides_any(entry.key, entry.value):
        # The engine quotes a bad value cut short, and half a secret would escape scrubbing.
        message = re.sub(r", not .*", ".", message)
    if entry and entry.at:
        path = tuple(step.lower() for step in problem.path)
        while path and path not in entry.inner:
            path = path[:-1]
        at = entry.inner.get(path, entry.at)
    elif problem.edge is not None:
        at = document.streams[problem.edge].at
    elif key and (cause := _named_setting(message, document)):
        at = cause
    elif key == "environment":
        at = Location(key)
    elif problem.component in document.members:
        at = document.members[problem.component].at
    else:
        at = Location(document.files[0] if document.files else "settings")
    return Diagnostic(at, message, problem.warning)


def _named_setting(message: str, document: FluxDocument) -> Location | None:
    """The location of a setting that the message names.

    When two settings clash and the blamed one has its default, the user must have written the
    other.
    """
    words = {word.rstrip(".") for word in re.findall(r"[\w.]+", message.lower())}
    named = (entry for entry in document.entries if "." in entry.key and entry.key.lower() in words)
    return next((entry.at for entry in named if entry.at), None)
