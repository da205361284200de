"""The proxy's own limits, which bound the sidecar's memory and disk.

Each is above what providers take or agents send. A rollout that ends on one is doubtful, never the agent's.
"""

MIB = 1 << 20

# One request. Beyond these it is refused with 413 or 400.
BODY_BYTES = 64 * MIB
NESTING = 200
JSON_VALUES = 1_000_000
FIELDS = 256
MESSAGES = 100_000

# All requests in flight. Beyond these a request is refused with 429, or its connection is closed.
CONCURRENT_CALLS = 256
BYTES_IN_FLIGHT = 128 * MIB
CONNECTIONS = 512

# One reply, as JSON. A stream counts as what it adds up to, without its framing.
REPLY_BYTES = 96 * MIB

# One attempt. Beyond these the agent is stopped.
CALLS = 50_000
JOURNAL_BYTES = 1024 * MIB
DISTINCT_MESSAGES = 250_000
MESSAGES_SENT = 50_000_000

# One attempt's experiments. Beyond these a failure stays unexplained.
EXPERIMENTS = 200
EXPERIMENT_TOKENS = 1_000_000
