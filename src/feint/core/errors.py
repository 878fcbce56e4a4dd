"""The errors that feint raises on purpose."""


class FeintError(Exception):
    """Base of every error whose message is meant for the user."""


class InputError(FeintError, ValueError):
    """An argument, a graph or a file cannot be used."""


class ModelError(FeintError, ValueError):
    """The model cannot be audited as it is."""


class RuleError(FeintError):
    """An attack made an illegal edit, overspent, or used access that it was not given."""
