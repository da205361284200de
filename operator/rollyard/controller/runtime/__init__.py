"""What reconcilers run on: the cache, its watches, the work queue, the Lease and the status writer."""
