"""The inside of ``compare``: make folds, try each model, rank them, and look for luck and leaks."""
