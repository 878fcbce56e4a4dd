"""Where the two halves meet: a Markov logic classifier as a model for `feint.audit`."""

from feint.bridge.classifier import MlnClassifier

__all__ = ["MlnClassifier"]
