"""The checks that `rollyard doctor` has a rollout's pod make, with the sidecar's own keys and network."""
