"""Self-contained HTML pages: no script, no network, fit to print."""
