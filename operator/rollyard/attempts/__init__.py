"""The pure decisions about an attempt: its plan, why it ended, and its result."""
