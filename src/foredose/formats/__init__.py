"""Files in and out. Axis order and units are converted here and nowhere else."""
