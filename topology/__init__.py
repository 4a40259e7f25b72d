"""A Storm-style stream engine. It knows nothing of crawling.

Start with `components` (spouts, bolts and tickets) and `graph` (how they are wired).

- `acking/` follows each tuple tree until it is acked or fails.
- `runtime/` runs one process's tasks, and routes tuples between them.
- `local/` supervises the worker processes of one machine.
- `kafka/` joins workers on any number of machines through Kafka.
"""

from typing import TYPE_CHECKING

from topology.components import Bolt, Context, ManualBolt, Spout, Ticket
from topology.lazy import lazy_exports
from topology.metrics import Counter, Gauge, Histogram
from topology.records import Failure, FatalError, Message, Record, To
from topology.settings import Problem, Settings, SettingsError, setting

if TYPE_CHECKING:
    from topology.batching import Batcher
else:  # It loads asyncio, which a command that only reads does without.
    __getattr__ = lazy_exports(__name__, {"Batcher": "batching"})

__all__ = [
    "Batcher",
    "Bolt",
    "Context",
    "Counter",
    "Failure",
    "FatalError",
    "Gauge",
    "Histogram",
    "ManualBolt",
    "Message",
    "Problem",
    "Record",
    "Settings",
    "SettingsError",
    "Spout",
    "Ticket",
    "To",
    "setting",
]
