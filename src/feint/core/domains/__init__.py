"""Feature domains: the rows that a fake may have."""

from feint.core.domains.base import Box, FeatureDomain
from feint.core.domains.inference import domain_of, looks_like_words
from feint.core.domains.table import Overrides

__all__ = ["Box", "FeatureDomain", "Overrides", "domain_of", "looks_like_words"]
