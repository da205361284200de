"""task.toml as Harbor defines it: reading it, editing it, and what it asks for."""
