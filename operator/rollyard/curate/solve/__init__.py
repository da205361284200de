"""Has a model write reference solutions."""
