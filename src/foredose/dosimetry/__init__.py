"""From contours, masks and dose grids to DVHs."""
