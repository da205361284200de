"""What leaves the pod for a task: its allowlists, and the calls of its tests to a judge."""
