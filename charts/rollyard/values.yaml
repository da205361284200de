# Rollyard's own image: the operator, the sidecar and helper pods. Build it from images/rollyard.
image:
  repository: localhost/rollyard/rollyard
  tag: ""  # the chart's appVersion
  pullPolicy: IfNotPresent  # for task and toolchain images too
# Names of Secrets. Each must exist in the release's namespace and in every served one.
imagePullSecrets: []

# The default toolchain image of each preset, such as {opencode: registry.example.com/opencode:1}.
toolchains: {}
# Copy works everywhere, and ImageVolume skips the copy. `auto` takes that if every node has image volumes
# when Helm runs, which `helm template` cannot see.
toolchainDelivery: auto

# kubernetes, openshift or autopilot (GKE's). `auto` tells them apart by their APIs, which `helm template`
# cannot see.
platform: auto
# The most ephemeral storage that the cluster gives one pod, which its containers then share. On Autopilot
# the default is 10Gi.
maxPodDisk: ""

crds:
  # Helm upgrades them and keeps them on uninstall. Set false for a second release in one cluster.
  install: true

# The namespaces in which Rollouts run. Each must exist. Empty means the release's own, which cannot be
# served beside others, since it holds the operator's keys.
#   - name: team-a
#     store:
#       url: s3://bucket/team-a   # bundled store: s3://rollyard-NAME by default
#       secretName: store-keys    # in that namespace; the bundled store makes its own
#       options: {}               # merged over store.options
#     datasetPrefixes: []         # URL/datasets by default; the first is where pushes go
#     serviceAccountName: ""      # for rollout pods, which never get its token
#     builds:
#       repository: ""            # builds.repository/NAME by default
#       secretName: ""            # builds.secretName by default
#     users: []                   # RBAC subjects, added to the top-level list
namespaces: []
# RBAC subjects that may use the CLI and the client in every served namespace.
users: []

store:
  # For a store of your own, with bundled.enabled=false: s3://BUCKET[/PREFIX], gs://... or az://...
  url: ""
  # A Secret in the release's namespace whose keys become the operator's variables, such as
  # AWS_ACCESS_KEY_ID. They must cover every served namespace's prefix.
  secretName: ""
  # obstore's configuration keys, such as endpoint and region. Never credentials.
  options: {}
  # How long a sidecar waits out an unreachable store.
  retryFor: 10m
  # One SeaweedFS pod, so that a first install needs no cloud account.
  bundled:
    enabled: true
    image: docker.io/chrislusf/seaweedfs:4.18
    # Any image with sh and openssl, to make the pod's internal certificate. Empty uses Rollyard's own,
    # so that the store restarts whenever that changes.
    opensslImage: ""
    # Every key is derived from this. Empty generates one, which upgrades keep. Supply it where Helm
    # cannot read the cluster, as under Argo CD.
    seed: ""
    # False leaves the store's Secrets to you: see docs/guides/install.md.
    createSecrets: true
    persistence:
      enabled: true
      size: 20Gi
      storageClass: ""  # the cluster's default; without one its only class, or gp3 or gp2
      existingClaim: ""
    resources:
      requests: {cpu: 100m, memory: 256Mi}
      limits: {memory: 2Gi}
    nodeSelector: {}
    tolerations: []

# Builds in the cluster, for tasks that have only a Dockerfile.
builds:
  # HOST/PATH turns them on. Each namespace's images and layer cache go to HOST/PATH/NAMESPACE.
  repository: ""
  # A kubernetes.io/dockerconfigjson Secret in each served namespace, with the login for that repository
  # and for any private base images. A key ca.crt adds a certificate authority. No Dockerfile can read it.
  secretName: ""
  # Any image with sh and buildah 1.33 or later. Build it from images/builder.
  image: localhost/rollyard/builder:0.1.0
  parallelism: 8  # in each namespace
  resources:
    requests: {cpu: 500m, memory: 1Gi, ephemeral-storage: 5Gi}
    limits: {memory: 8Gi}
  pod: {}  # as a Rollout's spec.pod, over defaults.pod
  env: {}  # such as HTTPS_PROXY. Dockerfiles can read these.
  # Where base images really come from, such as {docker.io: mirror.example.com/hub}.
  mirrors: {}
  # Registries that have no TLS, as HOST:PORT.
  plainHTTP: []
  # Egress rules for builds, which otherwise reach only public addresses: list a private registry here.
  extraEgress: []
  # Set it where nodes confine every pod with AppArmor or seccomp, which stops buildah. Builds gain no
  # capability, but Pod Security `baseline` no longer admits them.
  unconfined: false

# For whatever a Rollout and its task.toml leave unset.
defaults:
  timeouts: {start: 10m, agent: 1h, grading: 10m}
  retries: 2
  resources:
    # With no request for memory, the limit is requested: a node that is overcommitted kills innocent agents.
    requests: {cpu: 250m, ephemeral-storage: 1Gi}
    limits: {memory: 4Gi, ephemeral-storage: 10Gi}
  pod: {}  # as a Rollout's spec.pod
captureResources:
  requests: {cpu: 50m, memory: 96Mi}
  limits: {memory: 1Gi}
# How long a pod's node may be not ready before the attempt is Disrupted.
nodeLostAfter: 5m
# Has a helper pod read the ENTRYPOINT and USER of each image that comes with no Dockerfile, once an hour.
inspectImages: true
# How many finished Rollouts a Benchmark keeps. Their results stay in the store.
keepFinished: 200

operator:
  # With more than one, a Lease elects the leader and the rest stand by.
  replicas: 1
  resources:
    requests: {cpu: 100m, memory: 256Mi}
    limits: {memory: 2Gi}
  env: []
  serviceAccountAnnotations: {}  # for a cloud's workload identity
  podAnnotations: {}
  podLabels: {}
  nodeSelector: {}
  tolerations: []
  affinity: {}
  priorityClassName: ""

# These need a CNI that enforces NetworkPolicy. The operator checks that before it runs a task that asks for
# no network, and otherwise refuses the task.
networkPolicy:
  enabled: true
  # True runs such tasks unchecked, perhaps with a network. Each of their results warns of it.
  allowUnenforced: false
  # Egress rules for every rollout, even one without a network. The bundled store and pods labelled
  # rollyard.dev/model-server are always allowed: list other model servers and stores here.
  extraEgress: []
  # Who answers DNS, on port 53 alone. OpenShift's servers and kube-dns's own address are added to these.
  dns:
    - namespaceSelector:
        matchLabels: {kubernetes.io/metadata.name: kube-system}
    - ipBlock: {cidr: 169.254.20.10/32}    # NodeLocal DNSCache
    - ipBlock: {cidr: 169.254.169.254/32}  # Cloud DNS on GKE
  # What a rollout with a network still cannot reach.
  blockedCIDRs:
    - 10.0.0.0/8
    - 100.64.0.0/10
    - 169.254.0.0/16
    - 172.16.0.0/12
    - 192.168.0.0/16
    - fc00::/7
    - fe80::/10

# tinyproxy, through which tasks with an allowlist, or with a network that changes, reach their hosts. It
# runs on the operator's nodes, and reaches what a rollout with a network does.
egressProxy:
  enabled: true
  replicas: 1
  # Empty derives one from store.bundled.seed, or else generates one, which upgrades keep. There is no proxy
  # without it under store.bundled.createSecrets=false, or under Argo CD with a store of your own.
  password: ""
  # More egress rules for the proxy alone, such as for a mirror on a private address.
  extraEgress: []
  # More lines of tinyproxy.conf, such as "Upstream http proxy.corp:3128".
  extraConfig: []
  resources:
    requests: {cpu: 10m, memory: 32Mi}
    limits: {memory: 512Mi}

monitoring:
  serviceMonitor: {enabled: false, interval: 30s, labels: {}}
  alerts: {enabled: false, labels: {}}
  dashboard:
    enabled: false
    labels: {grafana_dashboard: "1"}
