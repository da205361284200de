"""Harbor itself, on a Docker engine of its own, and the tasks that run under both it and Rollyard."""
