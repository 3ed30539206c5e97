"""The steps of `tracker`, from the search for the boundary to the checks of the lens."""
