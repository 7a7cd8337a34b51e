"""The exact engine."""

from __future__ import annotations

from xcd.engines.exact.listing import ListingEngine


class ExactEngine(ListingEngine):
    pass
