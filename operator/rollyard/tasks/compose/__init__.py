"""A task's compose file, as one pod: `main` is the sandbox, and each other service a container beside it."""
