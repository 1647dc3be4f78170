"""The papers' linear learners and their stacking, as scikit-learn estimators. Knows nothing of radiotherapy."""
