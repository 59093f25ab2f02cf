"""What every model and fit is underneath: a definition, its draws, and what follows from the two."""
