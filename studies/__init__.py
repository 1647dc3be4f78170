"""The papers' experiments, built on foredose's public API. See docs/validation.md."""
