"""The stock spouts."""

from spouts.frontier import FrontierSpout

__all__ = ["FrontierSpout"]
