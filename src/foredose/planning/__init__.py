"""Objectives and their exporters, the dose engine adapter, and the fluence optimiser."""
