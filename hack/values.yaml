# The development releases: requests so small that 200 rollouts fit on one node, and no storage class.
operator:
  resources:
    requests: {cpu: 50m, memory: 64Mi}
store:
  bundled:
    persistence: {enabled: false}
    resources:
      requests: {cpu: 50m, memory: 64Mi}
builds:
  resources:
    requests: {cpu: 10m, memory: 64Mi, ephemeral-storage: 1Mi}
defaults:
  resources:
    requests: {cpu: 2m, memory: 16Mi, ephemeral-storage: 1Mi}
captureResources:
  requests: {cpu: 2m, memory: 16Mi}
