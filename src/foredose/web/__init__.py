"""The workbench: a local web application over the Python API. Pages are drawn on the server."""
