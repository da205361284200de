# The files that configure the native cluster's programs. hack/native-cluster reads this as it makes a node.
# shellcheck shell=bash

write_config() {
  cd "$state"
  openssl req -x509 -newkey rsa:2048 -nodes -keyout tls.key -out tls.crt -days 365 -subj /CN=kubernetes \
    -addext "subjectAltName=IP:127.0.0.1,IP:$node_ip,IP:10.96.0.1,DNS:kubernetes.default.svc" 2>/dev/null
  openssl genrsa -out sa.key 2048 2>/dev/null
  local token
  token=$(openssl rand -hex 16)
  echo "$token,admin,admin,system:masters" >tokens.csv
  cat >kubeconfig <<END
apiVersion: v1
kind: Config
current-context: native
clusters: [{name: native, cluster: {server: "https://127.0.0.1:$port", certificate-authority: $state/tls.crt}}]
users: [{name: admin, user: {token: $token}}]
contexts: [{name: native, context: {cluster: native, user: admin}}]
END
  cp "${self%/*}/audit-policy.yaml" .
  cat >registry.yaml <<END
version: 0.1
log: {level: warn, accesslog: {disabled: true}}
storage: {filesystem: {rootdirectory: $state/registry}, delete: {enabled: true}}
http: {addr: ":$registry_port"}
END
  for name in {localhost,$node_ip}:$registry_port; do
    mkdir -p "registries/$name"
    echo "server = \"http://$node_ip:$registry_port\"" >"registries/$name/hosts.toml"
  done
  cat >Corefile <<END
cluster.local {
  bind $node_ip
  kubernetes cluster.local {
    kubeconfig $state/kubeconfig native
  }
}
. {
  bind $node_ip
  template ANY ANY {
    rcode NXDOMAIN
  }
}
END
}

# Writes what one node needs into the working directory, given its pods' subnet.
write_node_config() {
  mkdir -p log cni pod-logs
  cp "$self" native-cluster # the node outlives the checkout that started it
  cat >containerd.toml <<END
version = 3
root = "$PWD/containerd"
imports = []
disabled_plugins = ["io.containerd.internal.v1.opt", "io.containerd.nri.v1.nri"]
[plugins."io.containerd.cri.v1.images"]
pinned_images = {sandbox = "localhost/pause:1"}
registry = {config_path = "$state/registries"}
use_local_image_pull = true
[plugins."io.containerd.cri.v1.runtime"]
restrict_oom_score_adj = true # lowering it needs CAP_SYS_RESOURCE
disable_apparmor = true
cni = {bin_dirs = ["/usr/lib/cni"], conf_dir = "$PWD/cni"}
[plugins."io.containerd.cri.v1.runtime".containerd.runtimes.runc]
runtime_type = "io.containerd.runc.v2"
END
  # containerd reads its handlers once, so each is declared before its program is there.
  for runtime in "${runtimes[@]}"; do
    cat >>containerd.toml <<END
[plugins."io.containerd.cri.v1.runtime".containerd.runtimes.$runtime]
runtime_type = "io.containerd.runc.v2"
pod_annotations = ["dev.gvisor.*"]
options = {BinaryName = "$state/runtimes/$runtime", Root = "/run/$runtime"}
END
  done
  cat >cni/bridge.conflist <<END
{"cniVersion": "0.4.0", "name": "pods", "plugins": [{"type": "bridge", "bridge": "cni0",
  "isDefaultGateway": true, "hairpinMode": true,
  "ipam": {"type": "host-local", "subnet": "$1", "dataDir": "$PWD/ipam"}}]}
END
  cat >kubelet.yaml <<END
apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
authentication: {anonymous: {enabled: false}, webhook: {enabled: false}, x509: {clientCAFile: $state/tls.crt}}
authorization: {mode: AlwaysAllow}
clusterDNS: [$node_ip]
clusterDomain: cluster.local
resolvConf: ""
cgroupDriver: cgroupfs
failCgroupV1: false
failSwapOn: false
oomScoreAdj: 0
maxOpenFiles: $(ulimit -Hn)
maxPods: 400
podLogsDir: $PWD/pod-logs
imageGCHighThresholdPercent: 100
evictionHard: {memory.available: 100Mi, nodefs.available: 0%, imagefs.available: 0%}
END
  if has_image_volumes; then echo "featureGates: {ImageVolume: true}" >>kubelet.yaml; fi
}
