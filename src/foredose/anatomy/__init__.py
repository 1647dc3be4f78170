"""Where the organs lie in relation to the targets: distances, DTH, gDTH, point features and similarity."""
