"""Batch norm's statistics, over the steps that are not padding."""

from fedta.kernels.dispatch import Operation

moments = Operation(__name__, "moments")
