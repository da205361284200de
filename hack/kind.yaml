# hack/dev/nodes.py fills in the two host paths.
apiVersion: kind.x-k8s.io/v1alpha4
kind: Cluster
featureGates: {ImageVolume: true}
containerdConfigPatches:
  - |
    [plugins."io.containerd.grpc.v1.cri".registry]
    config_path = "/etc/containerd/certs.d"
nodes:
  - role: control-plane
    image: kindest/node:v1.34.3
    extraMounts:
      - {hostPath: $POLICY, containerPath: /etc/audit-policy.yaml, readOnly: true}
      - {hostPath: $LOGS, containerPath: /var/log/audit}
    kubeadmConfigPatches:
      - |
        kind: KubeletConfiguration
        maxPods: 250
      - |
        kind: ClusterConfiguration
        apiServer:
          extraArgs:
            audit-policy-file: /etc/audit-policy.yaml
            audit-log-path: /var/log/audit/audit.jsonl
          extraVolumes:
            - {name: policy, hostPath: /etc/audit-policy.yaml, mountPath: /etc/audit-policy.yaml, pathType: File}
            - {name: audit, hostPath: /var/log/audit, mountPath: /var/log/audit}
