"""Phantom cohorts for the demo and the tests. Their dose comes from a formula, not from a planning system."""
