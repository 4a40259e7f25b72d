"""A Storm-style stream engine. It knows nothing of crawling."""

from topology.components import Bolt, Context, ManualBolt, Spout, Ticket
from topology.records import Failure, FatalError, Message, Record, To
from topology.settings import Problem, Settings, setting

__all__ = [
    "Bolt",
    "Context",
    "Failure",
    "FatalError",
    "ManualBolt",
    "Message",
    "Problem",
    "Record",
    "Settings",
    "Spout",
    "Ticket",
    "To",
    "setting",
]
