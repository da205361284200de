apiVersion: source.toolkit.fluxcd.io/v1
kind: GitRepository
metadata:
  name: evals
  namespace: flux-system
spec:
  url: https://git.example.com/evals/runs.git
  ref: {branch: main}
  interval: 1m
---
apiVersion: kustomize.toolkit.fluxcd.io/v1
kind: Kustomization
metadata:
  name: evals
  namespace: flux-system
spec:
  sourceRef: {kind: GitRepository, name: evals}
  path: ./overlays/qwen3-14b
  targetNamespace: rollyard
  interval: 10m
  # A Benchmark that leaves the repository is cancelled and deleted. Its results stay in the store.
  prune: true
  # Ready once the Benchmark has ended and met its minScored, so that another Kustomization can depend on it.
  wait: true
  timeout: 6h
