"""Where the API listens, and how much it takes."""

from collections.abc import Iterator

from topology.settings import Problem, Settings, setting, split_address


class ApiSettings(Settings):
    address: str = setting(
        "service.address",
        "127.0.0.1:8080",
        "`HOST:PORT`, or a port on 127.0.0.1, for the API and the web UI.",
    )
    max_body_bytes: int = setting(
        "service.max.body.bytes",
        10 << 20,
        "The largest job or list of seeds in one call. Other calls may send 64 KiB.",
        minimum=1024,
    )
    max_seeds: int = setting("service.max.seeds", 100_000, "Seeds in one call.", minimum=1)
    max_jobs: int = setting(
        "service.max.jobs",
        50,
        "Jobs that one client may have running or paused. The operator has no limit.",
        minimum=1,
    )
    calls_per_min: int = setting(
        "service.max.calls.per.min",
        6000,
        "Calls by one client to one coordinator, which may come all at once.",
        minimum=1,
    )

    def problems(self) -> Iterator[Problem]:
        try:
            split_address(self.address)
        except ValueError as error:
            yield Problem(f"service.address (--address): {error}", key="service.address")
