"""The things a physicist talks about: grids, structures, cases, DVHs and protocols. No file formats."""
