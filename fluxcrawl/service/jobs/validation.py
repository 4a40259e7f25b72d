"""Turns a call into a valid job, or into a list of its errors. Run it in a process pool."""

import copy
import dataclasses
import functools
import hashlib
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import msgspec

import flux
from crawlkit.metadata import DEPTH, IS_SITEMAP, MAX_DEPTH
from crawlkit.protocols.http.credentials import CredentialSettings, SeedSites, SeveralSitesError
from crawlkit.protocols.schemes import SchemeSettings
from crawlkit.revisits.scheduling import ScheduleSettings
from crawlkit.seeds.lines import Seed, split_seeds
from crawlkit.urls import host_of
from flux import catalogue
from flux.errors import Location
from flux.loading.building import build
from flux.loading.document import ConfigEntry, FluxDocument, layered
from flux.secret_masking import MASK, Secrets
from flux.typos import nearest
from fluxcrawl.service.jobs import stored_seeds
from fluxcrawl.service.jobs.field_errors import FieldProblem, InvalidError, field_name, sentence
from fluxcrawl.service.jobs.job import Job
from fluxcrawl.service.jobs.permissions import ClientLimits, is_service_wide, without_file_tests
from fluxcrawl.service.jobs.request_bodies import ParsedBody, Path, RequestBody
from fluxcrawl.service.jobs.skipped_seeds import Pack
from fluxcrawl.service.jobs.spec import SHORTHANDS, JobChange, JobSpec, Sources
from fluxcrawl.service.jobs.submitted_seeds import SeedFile, SeedReader, Seeds
from fluxcrawl.service.jobs.trials import ONLY_THE_SEED
from fluxcrawl.service.state.api_keys import OPERATOR
from fluxcrawl.service.worker.wiring import offered_stores
from topology.components import settings_class
from topology.graph_checks import suggest
from topology.settings import Declaration

MAX_SETTINGS, MAX_SETTINGS_BYTES = 200, 256 << 10
MAX_CREDENTIAL_HOSTS = 100
_HOSTS = "http.credentials.hosts"
_FOR_EVER = {"urlfrontier.idle.horizon.secs": 10**10}
_NO_SEEDS = "Give seeds, seed_lists or sitemaps, as in seeds: [https://example.com/]."
_EMPTY_FILE = FieldProblem("seeds", "There is no URL in it.")

_stock_declarations = functools.cache(catalogue.stock_declarations)


class ValidatedJob(NamedTuple):
    """A submitted job that has passed all checks, and is ready to be created."""

    name: str
    config: dict[str, Any]
    left_out: list[str]
    submitted: dict[str, Any]
    seconds: float | None
    seeds: Seeds
    warnings: list[str]
    digest: str
    """The same for two calls that bring the same job and seed file."""


class ValidatedChange(NamedTuple):
    """A job's settings and definition as they are after a change that has passed all checks."""

    config: dict[str, Any]
    submitted: dict[str, Any]
    warnings: list[str]


@dataclasses.dataclass(frozen=True)
class JobValidator:
    """Checks jobs and seeds for one caller. It raises `InvalidError` or `TooManySeedsError`."""

    document: FluxDocument
    max_seeds: int
    is_operator: bool

    def job(
        self, body: RequestBody, seed_file: SeedFile | None = None, default_seed: str = ""
    ) -> ValidatedJob:
        parsed, faults = ParsedBody(body), list[FieldProblem]()
        spec = parsed.read_valid_fields(JobSpec, faults)
        if default_seed and not (spec.seeds or spec.seed_lists or spec.sitemaps or seed_file):
            spec.seeds = [default_seed]
        given = self._permitted(parsed, spec, faults)
        config = dict(given.values())
        warnings = self._validate(parsed, given, faults)
        left_out = self._left_out(parsed, spec, faults)

        reader = self._reader({} if faults else config)
        reader.take_fields(parsed, spec)
        faults += reader.faults
        if seed_file is not None:
            reader.take_file(seed_file)
        seeds = reader.seeds()
        if not seeds and not faults:
            nothing = parsed.fault(("seeds",), _NO_SEEDS) if seed_file is None else _EMPTY_FILE
            faults += reader.faults or [nothing]
        if faults:
            raise InvalidError(*sorted(faults, key=lambda fault: fault.line or 0))

        warnings += (
            f"Line {skipped.line} of the seed file is skipped: {skipped.detail}"
            for skipped in seeds.skipped
        )
        if more := seeds.skipped_count - len(seeds.skipped):
            warnings.append(f"{more:,} more lines are skipped, {seeds.skipped_count:,} in all.")
        config |= _credential_hosts(parsed, config, seeds)
        if not self.is_operator:
            config |= self._limits.safeguards(config)
        if ScheduleSettings.read(self.document.with_config(config).config).has_revisits:
            config |= _FOR_EVER
        name = spec.name.strip() or host_of(next(iter(seeds)).url) or "files"
        digest = hashlib.sha256(msgspec.msgpack.encode([parsed.value, seed_file], order="sorted"))
        shown, seconds = self._shown(spec), spec.limits.seconds
        return ValidatedJob(
            name, config, left_out, shown, seconds, seeds, warnings, digest.hexdigest()
        )

    def trial(self, body: RequestBody, seed_file: SeedFile | None, url: str) -> ValidatedJob:
        """The job cut down to one URL, by default its first seed, and without its stores."""
        given = self._only_seed(url) if (url := url.strip()) else None
        job = self.job(body, seed_file, url)
        seed = given or next(iter(job.seeds))
        # Its metadata may hold a method and a body, but must not lead to further URLs.
        own = {} if IS_SITEMAP in seed.metadata else seed.metadata
        metadata = {key: value for key, value in own.items() if key not in (DEPTH, MAX_DEPTH)}
        replaced = set(map(str.lower, ONLY_THE_SEED))
        config = {key: value for key, value in job.config.items() if key.lower() not in replaced}
        return job._replace(
            config=config | ONLY_THE_SEED,
            left_out=[node for nodes in offered_stores(self.document).values() for node in nodes],
            seeds=Seeds([Seed(seed.url, metadata)], [], []),
        )

    def change(self, job: Job, body: RequestBody) -> ValidatedChange:
        parsed, faults = ParsedBody(body), list[FieldProblem]()
        change = parsed.read_valid_fields(JobChange, faults)
        spec, named = JobSpec(**dict(change)), _named_fields(parsed.value or {})
        replaced = {SHORTHANDS[path] for path in named if path in SHORTHANDS}
        kept = {key: value for key, value in job.config.items() if key.lower() not in replaced}
        given = self._permitted(parsed, spec, faults)
        with_kept = dataclasses.replace(self, document=self.document.with_config(kept))
        warnings = with_kept._validate(parsed, given, faults)
        if faults:
            raise InvalidError(*sorted(faults, key=lambda fault: fault.line or 0))
        config = dict(given.values())
        if job.owner != OPERATOR:  # Also if the operator changes a client's job.
            config |= self._limits.safeguards(config)

        shown = copy.deepcopy(job.submitted)
        for key in [key for key in shown.get("config", ()) if key.lower() in replaced]:
            del shown["config"][key]
        for path in named:
            section = shown.setdefault(path[0], {}) if path[1:] else shown
            section[path[-1]] = functools.reduce(getattr, path, change)
        return ValidatedChange(kept | config, _without_blanks(shown), warnings)

    def rerun(self, job: Job, batches: list[stored_seeds.SeedBatch]) -> Job:
        """The job as it would be made now. The service's limits and stores may have changed."""
        written = {
            key: job.config.get(key) if MASK in str(value) else value
            for key, value in job.submitted.get("config", {}).items()
        }
        body = msgspec.json.encode(job.submitted | {"config": written})
        parsed, faults = ParsedBody(RequestBody(body, "json")), list[FieldProblem]()
        spec = parsed.read(JobSpec)
        given = self._permitted(parsed, spec, faults)
        self._validate(parsed, given, faults)
        left_out = self._left_out(parsed, spec, faults)
        latest = {} if self.is_operator else dict(stored_seeds.read(batches))
        for depth in sorted(
            {marks[MAX_DEPTH][0] for marks in latest.values() if MAX_DEPTH in marks}
        ):
            if reason := self._limits.metadata_refusal({MAX_DEPTH: [depth]}):
                faults.append(FieldProblem("seeds", sentence(reason)))
        if faults:
            raise InvalidError(*faults)
        # What was added to its settings stays, such as the hosts that get its credentials.
        config = job.config | {key: value for key, value in given.values() if key.lower() != _HOSTS}
        if job.owner != OPERATOR:
            config |= self._limits.safeguards(config)
        return job.replace(config=config, left_out=left_out)

    def bad_seeds(self, body: RequestBody, seed_file: SeedFile | None) -> list[Pack]:
        """All of a job's seeds that cannot be taken, whatever else is wrong with it."""
        parsed, faults = ParsedBody(body), list[FieldProblem]()
        spec = parsed.read_valid_fields(JobSpec, faults)
        given = self._permitted(parsed, spec, faults)
        self._validate(parsed, given, faults)
        reader = self._reader({} if faults else dict(given.values()))
        reader.take_fields(parsed, spec)
        if seed_file is not None:
            reader.take_file(seed_file)
        return reader.seeds().skipped_packs

    def more_seeds(self, config: Mapping[str, Any], body: RequestBody | SeedFile) -> Seeds:
        """Reads further seeds for a job with these settings, from fields or from a seed file."""
        reader = self._reader(config)
        if isinstance(body, SeedFile):
            reader.take_file(body)
        else:
            parsed = ParsedBody(body)
            reader.take_fields(parsed, parsed.read(Sources))
        if not (seeds := reader.seeds()):
            raise InvalidError(
                *reader.faults
                or [_EMPTY_FILE if isinstance(body, SeedFile) else FieldProblem("seeds", _NO_SEEDS)]
            )
        return seeds

    @functools.cached_property
    def _declarations(self) -> list[Declaration]:
        classes = (settings_class(type(node.sample)) for node in build(self.document).nodes)
        return [
            *_stock_declarations(),
            *(declared for cls in classes for declared in cls.declarations()),
        ]

    @functools.cached_property
    def _limits(self) -> ClientLimits:
        return ClientLimits(self.document.config, self._declarations)

    def _only_seed(self, url: str) -> Seed:
        if not url.isprintable() or len(split_seeds(url)) > 1:  # After a tab, a seed has metadata.
            raise InvalidError(FieldProblem("url", "Give one URL."))
        body = RequestBody(msgspec.json.encode({"seeds": [url]}), "json")
        try:
            return next(iter(self.more_seeds({}, body)))
        except InvalidError as error:
            raise InvalidError(FieldProblem("url", error.faults[0].detail)) from None

    def _reader(self, config: Mapping[str, Any]) -> SeedReader:
        schemes = SchemeSettings.read(self.document.with_config(config).config).schemes
        refusal = None if self.is_operator else self._limits.metadata_refusal
        return SeedReader(self.max_seeds, schemes, refusal)

    def _permitted(
        self, parsed: ParsedBody, spec: JobSpec, faults: list[FieldProblem]
    ) -> dict[Path, tuple[str, Any]]:
        """The settings that the caller may give, each under the path of the field that gave it."""
        size = len(msgspec.json.encode(spec.model_dump(exclude={"seeds"})))
        if len(spec.config) > MAX_SETTINGS or size > MAX_SETTINGS_BYTES:
            limit = f"{MAX_SETTINGS} settings, and {MAX_SETTINGS_BYTES >> 10} KiB besides its seeds"
            raise InvalidError(parsed.fault(("config",), f"A job may have {limit}."))
        permitted: dict[Path, tuple[str, Any]] = {}
        first: dict[str, Path] = {}
        for path, (key, given) in _settings_of(spec):
            value, files = (given, []) if self.is_operator else without_file_tests(key, given)
            faults += (parsed.fault(path + inner, f"{key} {reason}.") for inner, reason in files)
            if (earlier := first.setdefault(key.lower(), path)) != path:
                reason: str | None = f"is already given as {field_name(earlier)}"
            elif is_service_wide(key):
                reason = "is the same for all jobs. The operator sets it when starting the service"
            else:
                reason = None if self.is_operator else self._limits.refusal(key, value)
            if reason:
                detail = self._unknown(key, value) or f"{key[:100]} {reason}."
                faults.append(parsed.fault(path, detail))
            else:
                permitted[path] = key, value
        return permitted

    def _unknown(self, key: str, value: Any) -> str | None:
        if key.lower().startswith("service.") or any(
            declared.matches(key) for declared in self._declarations
        ):
            return None
        meant = nearest(
            key[:100], [declared.key for declared in self._declarations if "*" not in declared.key]
        )
        hint = f" Did you mean {meant!r}?" if meant else ""
        if isinstance(value, dict) and not meant:
            hint = " Write a setting's whole name on one line, as in fetcher.server.delay: 2."
        return f"There is no setting {key[:100]!r}.{hint}"

    def _validate(
        self, parsed: ParsedBody, given: dict[Path, tuple[str, Any]], faults: list[FieldProblem]
    ) -> list[str]:
        """Validates the settings as part of the service's flux file, and returns the warnings."""
        paths: dict[Location, Path] = {}

        def location(path: Path) -> Location:
            paths[at := Location(f"job.{field_name(path)}")] = path
            return at

        entries = []
        for path, (key, value) in given.items():
            inner = {
                tuple(str(step).lower() for step in steps): location(path + steps)
                for steps in _paths_in(value)
            }
            entries.append(ConfigEntry(key, value, location(path), inner=inner))
        document = dataclasses.replace(
            self.document, entries=layered(self.document.entries, entries)
        )
        try:
            lines = flux.validate(document)
        except flux.FluxError as error:
            errors = (diagnostic for diagnostic in error.diagnostics if not diagnostic.warning)
            faults += (
                parsed.fault(paths.get(diagnostic.at, ("config",)), diagnostic.message)
                for diagnostic in errors
            )
            return []
        # The others are about the service's own file, and were shown when it started.
        ours = (line for line in lines if line.startswith("job."))
        return [sentence(line.partition(": warning: ")[2]) for line in ours]

    def _left_out(self, parsed: ParsedBody, spec: JobSpec, faults: list[FieldProblem]) -> list[str]:
        offered = {name.lower(): nodes for name, nodes in offered_stores(self.document).items()}
        for index, name in enumerate(spec.stores):
            if name.lower() not in offered:
                detail = f"The service has no store {name[:80]!r}. {suggest(name[:80], offered)}"
                faults.append(parsed.fault(("stores", index), detail))
        wanted = {name.lower() for name in spec.stores}
        return sorted(
            node for name, nodes in offered.items() if name not in wanted for node in nodes
        )

    def _shown(self, spec: JobSpec) -> dict[str, Any]:
        secrets = Secrets(self.document, self._declarations)
        shown = spec.model_dump(exclude_unset=True, exclude={"seeds"})
        for field in shown.keys() & {"seed_lists", "sitemaps"}:
            shown[field] = secrets.mask(field, shown[field])
        if spec.config:
            shown["config"] = {key: secrets.mask(key, value) for key, value in spec.config.items()}
        return shown


def _credential_hosts(
    parsed: ParsedBody, config: Mapping[str, Any], seeds: Seeds
) -> dict[str, Any]:
    """Sets `http.credentials.hosts` to the seeds' hosts if the job has credentials and names none.

    That is the default in a crawl too, but the shared fetcher does not know a job's seeds.
    """
    own = CredentialSettings.read(config)
    if own.hosts or not (own.headers or own.query or own.cookies or own.user):
        return {}
    hosts = sorted({host_of(seed.url) for seed in seeds} - {""})
    try:
        SeedSites(own).add(hosts)
    except SeveralSitesError as error:
        raise InvalidError(parsed.fault(("config",), sentence(str(error)))) from None
    if len(hosts) > MAX_CREDENTIAL_HOSTS:
        detail = (
            f"The seeds are on {len(hosts):,} hosts. Say in {_HOSTS} which get the credentials."
        )
        raise InvalidError(parsed.fault(("config",), detail))
    return {next((key for key in config if key.lower() == _HOSTS), _HOSTS): hosts}


def _paths_in(value: Any) -> Iterator[Path]:
    if isinstance(value, dict | list):
        for step, inner in value.items() if isinstance(value, dict) else enumerate(value):
            yield (step,)
            yield from ((step, *rest) for rest in _paths_in(inner))


def _settings_of(spec: JobSpec) -> Iterator[tuple[Path, tuple[str, Any]]]:
    yield from spec.shorthands().items()
    for key, value in spec.config.items():
        if value is not None:  # A null would bring back the default, whatever the service has set.
            yield ("config", key), (key, value)


def _named_fields(change: Mapping[str, Any]) -> list[tuple[str, ...]]:
    """The fields that a valid change sets or removes. A null section names all of its own."""
    every = [*SHORTHANDS, ("limits", "seconds")]
    return [
        path
        for path in every
        if path[0] in change
        and (not path[1:] or change[path[0]] is None or path[1] in change[path[0]])
    ]


def _without_blanks(shown: dict[str, Any]) -> dict[str, Any]:
    for name in shown.keys() & {"limits", "filters"}:
        shown[name] = {key: value for key, value in shown[name].items() if value is not None}
    return {name: value for name, value in shown.items() if value not in (None, {})}
