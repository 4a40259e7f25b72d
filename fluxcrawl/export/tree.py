"""Folder trees that mirror a site."""

import functools
import sqlite3
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path, PurePosixPath
from typing import TYPE_CHECKING

from crawlkit.parsing.truncation import Part, cut_parts
from crawlkit.records import Status
from crawlstore.pages import Visit
from fluxcrawl.errors import CommandError, UsageError
from fluxcrawl.export.changes import Revision
from fluxcrawl.export.file_names import disambiguate, markdown_path, raw_path
from fluxcrawl.export.markdown import NO_MARKDOWN, MarkdownStyle
from fluxcrawl.export.output import remove_abandoned, replacing
from fluxcrawl.export.raw import archived
from fluxcrawl.export.table import scratch_database
from fluxcrawl.export.truncation import TruncationReport

if TYPE_CHECKING:
    from fluxcrawl.export.offline import OfflineLinks

File = tuple[PurePosixPath, Iterable[bytes]]
MAX_REDIRECTS = 20
PARTIAL = ".partial"
"""Ends the name of a file that is not whole."""

# Names are compared in one letter case, since the tree may be copied to macOS or Windows.
_SCHEMA = """
CREATE TABLE files (url PRIMARY KEY, path, renamed, markdown);
CREATE TABLE redirects (url PRIMARY KEY, target) WITHOUT ROWID;
CREATE TABLE taken (path PRIMARY KEY) WITHOUT ROWID;
CREATE TABLE settled (url PRIMARY KEY, path) WITHOUT ROWID
"""
_MARKDOWN = "SELECT settled.path, markdown FROM files JOIN settled USING (url)"


def raw_files(
    current: Iterable[Visit],
    archives: Sequence[Path],
    truncation: TruncationReport,
    offline: "OfflineLinks | None" = None,
) -> Iterator[File]:
    with scratch_database(_SCHEMA) as sql:

        def plan(pages: Iterable[tuple[str, str, bool]]) -> None:
            for url, content_type, is_cut in pages:
                path = raw_path(url, content_type, offline=bool(offline))
                _propose(sql, url, _partial(path) if is_cut else path)
            _assign_paths(sql)

        path_of = functools.lru_cache(10_000)(functools.partial(_path_after_redirects, sql))
        visits = _noting_redirects(sql, current) if offline else current
        for page, body, is_large in archived(visits, archives, preview=plan, as_sent=not offline):
            (path,) = sql.execute("SELECT path FROM settled WHERE url = ?", (page.url,)).fetchone()
            truncation.note(page.url, cut_parts(page), ())
            name = PurePosixPath(path)
            text = offline.rewritten(page, path, path_of) if offline and not is_large else None
            if page.truncated and name.suffix != PARTIAL:  # Reading it has cut it.
                name = _free(sql, _partial(name), page.url)
            yield name, body if text is None else [text]


def _noting_redirects(sql: sqlite3.Connection, current: Iterable[Visit]) -> Iterator[Visit]:
    for visit in current:
        if visit.status == Status.REDIRECTION:
            sql.execute("REPLACE INTO redirects VALUES (?, ?)", (visit.url, visit.detail))
        yield visit


def _path_after_redirects(sql: sqlite3.Connection, url: str) -> str | None:
    for _ in range(MAX_REDIRECTS):
        if not (hop := sql.execute("SELECT target FROM redirects WHERE url = ?", [url]).fetchone()):
            row = sql.execute("SELECT path FROM settled WHERE url = ?", [url]).fetchone()
            return row[0] if row else None
        url = hop[0]
    return None


def markdown_files(
    current: Iterable[Visit], truncation: TruncationReport, style: MarkdownStyle
) -> Iterator[File]:
    with scratch_database(_SCHEMA) as sql:
        for visit in current:
            _propose_markdown(sql, visit, truncation, style)
        if not sql.execute("SELECT 1 FROM files").fetchone():
            raise UsageError(NO_MARKDOWN)
        _assign_paths(sql)
        for path, markdown in sql.execute(_MARKDOWN):
            yield PurePosixPath(path), [markdown.encode()]


def changed_markdown_files(
    revisions: Iterable[Revision],
    truncation: TruncationReport,
    style: MarkdownStyle,
    on_gone: Callable[[PurePosixPath], object],
) -> Iterator[File]:
    """What turns the earlier tree into today's. Both are laid out, since names depend on others."""
    with scratch_database(_SCHEMA) as then, scratch_database(_SCHEMA) as now:
        for revision in revisions:
            _propose_markdown(now, revision.now, truncation, style)
            if revision.is_past_unknown:
                _propose(then, revision.now.url, markdown_path(revision.now.url))
            elif revision.then:
                _propose_markdown(then, revision.then, TruncationReport(), style)
        if not any(sql.execute("SELECT 1 FROM files").fetchone() for sql in (now, then)):
            raise UsageError(NO_MARKDOWN)
        for sql in (then, now):
            _assign_paths(sql)
            sql.execute("CREATE INDEX by_path ON settled (path)")
        for path, markdown in now.execute(_MARKDOWN):
            earlier = then.execute(f"{_MARKDOWN} WHERE settled.path = ?", (path,)).fetchone()
            if earlier != (path, markdown):
                yield PurePosixPath(path), [markdown.encode()]
        for (path,) in then.execute("SELECT path FROM settled ORDER BY path"):
            if not now.execute("SELECT 1 FROM settled WHERE path = ?", (path,)).fetchone():
                on_gone(PurePosixPath(path))


def _propose_markdown(
    sql: sqlite3.Connection, visit: Visit, truncation: TruncationReport, style: MarkdownStyle
) -> None:
    if (content := visit.content()).markdown:
        path, cut = markdown_path(visit.url), cut_parts(content)
        truncation.note(visit.url, cut, [Part.MARKDOWN])
        if Part.BODY in cut or Part.MARKDOWN in cut:
            path = _partial(path)
        _propose(sql, visit.url, path, style.text(visit.url, content))


def _propose(sql: sqlite3.Connection, url: str, path: PurePosixPath, markdown: str = "") -> None:
    renamed = not url.endswith(f"/{path.name}")
    sql.execute("REPLACE INTO files VALUES (?, ?, ?, ?)", (url, str(path), renamed, markdown))
    for folder in path.parents:
        if not _take(sql, folder):
            break


def _assign_paths(sql: sqlite3.Connection) -> None:
    """Give each file a free path. Folders come first, then URLs that end in that very name."""
    for url, proposed in sql.execute("SELECT url, path FROM files ORDER BY renamed, url"):
        path = _free(sql, PurePosixPath(proposed), url)
        sql.execute("INSERT INTO settled VALUES (?, ?)", (url, str(path)))


def _free(sql: sqlite3.Connection, path: PurePosixPath, url: str) -> PurePosixPath:
    """Takes this name, or one like it."""
    while not _take(sql, path):
        path = disambiguate(path, url)
    return path


def _partial(path: PurePosixPath) -> PurePosixPath:
    return path.with_name(path.name + PARTIAL)


def _take(sql: sqlite3.Connection, path: PurePosixPath) -> bool:
    return (
        sql.execute("INSERT OR IGNORE INTO taken VALUES (?)", (str(path).casefold(),)).rowcount > 0
    )


def write_tree(root: Path, files: Iterable[File]) -> int:
    """Write the files, following no symbolic link below `root`. Returns how many there were."""
    if root.exists() and not root.is_dir():
        raise UsageError(f"{root} is a file. Name a folder.")
    count, clean_once = 0, functools.lru_cache(10_000)(remove_abandoned)
    for path, content in files:
        root.mkdir(parents=True, exist_ok=True)
        for folder in (root / parent for parent in reversed(path.parents[:-1])):
            if folder.is_symlink() or (folder.exists() and not folder.is_dir()):
                raise _in_the_way(folder)
            folder.mkdir(exist_ok=True)
        target = root / path
        if target.is_dir():
            raise _in_the_way(target)
        clean_once(target.parent)
        with replacing(target) as file:
            file.writelines(content)
        count += 1
    return count


def _in_the_way(path: Path) -> CommandError:
    what = "link" if path.is_symlink() else "folder" if path.is_dir() else "file"
    return CommandError(f"the {what} {path} is in the way. Remove it, or use an empty folder.")
