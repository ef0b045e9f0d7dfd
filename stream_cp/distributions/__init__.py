"""Predictive distributions, and calibrated probabilities."""

from stream_cp.distributions.predictive import PredictiveDistribution

__all__ = ["PredictiveDistribution"]
