"""Cases in, DVHs out: the methods, their cross-validated uncertainty, and the model file."""
