"""A seeded simulation of the operator under faults, on virtual time.

Real: the operator from its Lease to its reconcilers, and both sides of the commit protocol. Stand-ins: the
API server, kopf's watches, the store, the nodes, and the work in a pod.
"""
