"""What an audit can say about one target."""

from enum import StrEnum


class Verdict(StrEnum):
    MISSED = "missed"
    EVADED = "evaded"
    PROVED = "proved"
    SURVIVED = "survived"
    UNKNOWN = "unknown"
