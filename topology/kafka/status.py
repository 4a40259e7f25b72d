"""What a worker logs and measures about its place in the group."""

import logging

from topology.kafka.assignment import Assignment, MemberMetadata
from topology.metrics import Counter, Gauge

log = logging.getLogger(__name__)

MEMBERS = Gauge("fluxcrawl_kafka_members", "Workers in the group, as the first of them counts.")
REBALANCES = Counter("fluxcrawl_kafka_rebalances_total", "Rebalances that a worker took part in.")
DIFFERING = Gauge(
    "fluxcrawl_kafka_differing_settings",
    "Settings in which a worker differs from most others, as the first of them counts.",
    "worker",
)


class GroupStatus:
    """Says each thing once, when it becomes true."""

    def __init__(self, ours: MemberMetadata, *, speaks: bool) -> None:
        """Of a machine's processes, only the one that `speaks` logs what all of them know."""
        self._ours = ours
        self._speaks = speaks
        self._said: list[tuple[int, str]] = []
        self._had_lease = True

    def show(self, assignment: Assignment) -> None:
        ours, staying = assignment.participant(self._ours.worker), assignment.staying
        leads = bool(staying) and ours == staying[0]
        REBALANCES.inc()
        MEMBERS.set(len(staying) if leads else 0)
        DIFFERING.values.clear()
        for name, keys in assignment.differing.items() if leads else ():
            DIFFERING.set(len(keys), name)
        lines = []
        if ours is None:
            if self._ours.upgrade and staying and self._speaks:
                lines.append((logging.INFO, "Ready to take over when the running workers stop."))
        elif ours.leaving:
            return
        elif assignment.unhosted:
            missing = ", ".join(assignment.unhosted)
            lines.append((logging.WARNING, f"Waiting for a worker that runs {missing}."))
        elif not assignment.draining:
            names = [name for name, at in assignment.hosts.items() if ours.address in at.values()]
            position = f"Worker {staying.index(ours) + 1} of {len(staying)}"
            lines.append((logging.INFO, f"{position} runs {', '.join(names) or 'nothing'}."))
        for name, keys in assignment.differing.items() if ours and self._speaks else ():
            who = f"This worker, {name}," if name == self._ours.name else f"The worker {name}"
            said = f"{who} differs from the others in {', '.join(keys)}."
            lines.append((logging.WARNING, f"{said} Each worker goes by its own settings."))
        for line in lines:
            if line not in self._said:
                log.log(line[0], "%s", line[1])
        self._said = lines

    def note_lease(self, *, valid: bool) -> None:
        if valid and not self._had_lease:
            log.info("Kafka has confirmed this worker's place again, so it goes on.")
        elif self._had_lease and not valid:
            log.warning("Kafka has not confirmed this worker's place in time, so it pauses.")
        self._had_lease = valid
