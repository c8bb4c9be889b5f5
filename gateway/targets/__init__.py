"""One folder for each type of target, listed in `registry`, and what the types share."""
