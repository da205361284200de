"""The programs that helper pods run, and git."""
