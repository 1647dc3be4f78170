"""Error measures, cross-validation and the plan check."""
