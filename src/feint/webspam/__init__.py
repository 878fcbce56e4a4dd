"""The web spam example: a spammer changes words and links, and an MLN filter responds."""

from feint.webspam.contest import Contest
from feint.webspam.plot import evasion_plot
from feint.webspam.sites import Site, generated_site, read_webkb

__all__ = ["Contest", "Site", "evasion_plot", "generated_site", "read_webkb"]
