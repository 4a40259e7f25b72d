"""Says what limits a service's speed, as the table in docs/monitoring.md does. No I/O."""

from dataclasses import dataclass

from fluxcrawl.service.nodes.rates import ComponentRates, TopologyRates

SATURATED = 0.85
LASTING_LAG = 20


@dataclass(frozen=True)
class Bottleneck:
    """The component that limits the service's speed, and advice for the operator."""

    component: str | None
    """None if the limit lies outside the topology."""
    reason: str


def bottleneck(flow: TopologyRates, *, has_jobs: bool) -> Bottleneck | None:
    """Checks causes before their effects, since whatever is slow also fills the queues upstream."""
    if not flow.processes:
        return Bottleneck(None, "No worker is running. Start one with `--roles worker`.")
    if not has_jobs:
        return Bottleneck(None, "There is no work: no job is running.")
    if flow.frontier_down:
        return Bottleneck(flow.spout, "The frontier cannot be reached. The workers wait for it.")
    return (_hardware(flow) or _supply(flow)) if flow.parts else None


def _hardware(flow: TopologyRates) -> Bottleneck | None:
    name, part = max(flow.parts.items(), key=lambda item: item[1].working)
    working = sum(part.working for part in flow.parts.values())
    if max(flow.cpu, working) >= SATURATED * flow.processes:
        where = f"{name} takes the most of it ({part.working / flow.processes:.0%})"
        return Bottleneck(name, f"The workers have no CPU to spare, and {where}. Add workers.")
    name, part = max(flow.parts.items(), key=lambda item: item[1].working_share)
    if part.working_share >= SATURATED:
        return Bottleneck(name, f"{name} is busy nearly all the time. Give it more tasks.")
    name, part = max(flow.parts.items(), key=lambda item: item[1].unwritten)
    if part.unwritten:
        return Bottleneck(
            name,
            f"{name} cannot write fast enough: {part.unwritten:,.0f} items wait in full batches. "
            "What it writes to needs a faster disk.",
        )
    name, part = max(flow.parts.items(), key=lambda item: item[1].lag)
    if part.lag > LASTING_LAG:
        return Bottleneck(name, f"{part.lag:,.0f} records wait in Kafka for {name}. Add workers.")
    return None


def _supply(flow: TopologyRates) -> Bottleneck | None:
    fetcher, spout = (flow.parts.get(name, ComponentRates()) for name in (flow.fetcher, flow.spout))
    if fetcher.used_share >= SATURATED:
        return Bottleneck(
            flow.fetcher,
            f"The network: {fetcher.used:,.0f} of {fetcher.limit:,.0f} possible requests are in "
            "flight. Raise fetcher.threads.number.",
        )
    if spout.used_share >= SATURATED:
        return Bottleneck(
            flow.spout,
            f"{spout.used:,.0f} URLs are under way, near the spout's limit, with CPU to spare. "
            "Raise topology.max.spout.pending.",
        )
    if fetcher.queued or flow.scheduled > spout.used:
        return Bottleneck(
            flow.fetcher,
            "Politeness: URLs wait for their host's turn, or for a retry. More hosts would go "
            "faster; more workers would not.",
        )
    if fetcher.used:
        return Bottleneck(flow.fetcher, "Every known URL is under way, and waits for its server.")
    return None
