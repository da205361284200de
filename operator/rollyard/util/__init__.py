"""Plumbing that knows nothing of rollouts: text, files, retries, concurrency and redaction."""
