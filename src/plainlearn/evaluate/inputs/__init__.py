"""From a file or frame to rows that a model can learn from."""
