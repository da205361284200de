{{- if .Values.networkPolicy.enabled }}
{{- $policy := .Values.networkPolicy }}
{{- $dns := include "rollyard.dnsRules" . | fromJsonArray }}
{{- $v4 := list }}
{{- $v6 := list }}
{{- range $policy.blockedCIDRs }}
{{- if contains ":" . }}{{ $v6 = append $v6 . }}{{ else }}{{ $v4 = append $v4 . }}{{ end }}
{{- end }}
{{- range include "rollyard.tenants" . | fromJsonArray }}
---
# Every pod that the operator makes: nothing comes in, and only DNS, the store and the model go out.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {{- include "rollyard.metadata" (list $ "pods" .name) | nindent 2 }}
spec:
  podSelector:
    matchExpressions: [{key: rollyard.dev/role, operator: Exists}]
  policyTypes: [Ingress, Egress]
  egress:
    {{- $dns | toYaml | nindent 4 }}
    - to:
        - namespaceSelector: {}
          podSelector:
            matchExpressions:
              - {key: rollyard.dev/model-server, operator: Exists}
    {{- if $.Values.store.bundled.enabled }}
    - to:
        - namespaceSelector:
            matchLabels: {kubernetes.io/metadata.name: {{ $.Release.Namespace | quote }}}
          podSelector:
            matchLabels: {{- include "rollyard.selector" (list $ "store") | nindent 14 }}
      ports: [{port: 8333, protocol: TCP}]
    {{- end }}
    {{- with $policy.extraEgress }}
    {{- toYaml . | nindent 4 }}
    {{- end }}
---
# A task that has a network also reaches public addresses.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {{- include "rollyard.metadata" (list $ "public" .name) | nindent 2 }}
spec:
  podSelector:
    matchLabels: {rollyard.dev/network: public}
  policyTypes: [Egress]
  egress:
    - to:
        - ipBlock: {cidr: 0.0.0.0/0, except: {{ toJson $v4 }}}
        - ipBlock: {cidr: "::/0", except: {{ toJson $v6 }}}
{{- if include "rollyard.hasEgressProxy" $ }}
---
# A task that has an allowlist reaches the egress proxy, whose password only its capture container has.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {{- include "rollyard.metadata" (list $ "proxied" .name) | nindent 2 }}
spec:
  podSelector:
    matchLabels: {rollyard.dev/network: proxy}
  policyTypes: [Egress]
  egress:
    - to:
        - namespaceSelector:
            matchLabels: {kubernetes.io/metadata.name: {{ $.Release.Namespace | quote }}}
          podSelector:
            matchLabels: {{- include "rollyard.selector" (list $ "egress") | nindent 14 }}
      ports: [{port: 8888, protocol: TCP}]
{{- end }}
---
# The importer runs no task's code, and a git host may be private or in the cluster.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {{- include "rollyard.metadata" (list $ "import" .name) | nindent 2 }}
spec:
  podSelector:
    matchLabels: {rollyard.dev/role: import}
  policyTypes: [Egress]
  egress:
    - to:
        - namespaceSelector: {}
        - ipBlock: {cidr: 0.0.0.0/0, except: [169.254.0.0/16]}
        - ipBlock: {cidr: "::/0", except: ["fe80::/10"]}
{{- if and .builds $.Values.builds.extraEgress }}
---
# A build also reaches the private registries and package mirrors that are listed for it.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {{- include "rollyard.metadata" (list $ "build" .name) | nindent 2 }}
spec:
  podSelector:
    matchLabels: {rollyard.dev/role: build}
  policyTypes: [Egress]
  egress: {{ toJson $.Values.builds.extraEgress }}
{{- end }}
---
# The operator checks that these policies are enforced: this pod must reach it, and a rollout's must not.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {{- include "rollyard.metadata" (list $ "probe-control" .name) | nindent 2 }}
spec:
  podSelector:
    matchLabels: {rollyard.dev/role: probe-control}
  policyTypes: [Egress]
  egress:
    - to:
        - namespaceSelector:
            matchLabels: {kubernetes.io/metadata.name: {{ $.Release.Namespace | quote }}}
          podSelector:
            matchLabels: {{- include "rollyard.selector" (list $ "operator") | nindent 14 }}
      ports: [{port: 8080, protocol: TCP}]
{{- end }}
{{- if include "rollyard.hasEgressProxy" . }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {{- include "rollyard.metadata" (list . "egress") | nindent 2 }}
spec:
  podSelector:
    matchLabels: {{- include "rollyard.selector" (list . "egress") | nindent 6 }}
  policyTypes: [Ingress, Egress]
  ingress:
    - from:
        - namespaceSelector: {}
          podSelector:
            matchLabels: {rollyard.dev/network: proxy}
      ports: [{port: 8888, protocol: TCP}]
  egress:
    {{- $dns | toYaml | nindent 4 }}
    - to:
        - ipBlock: {cidr: 0.0.0.0/0, except: {{ toJson $v4 }}}
        - ipBlock: {cidr: "::/0", except: {{ toJson $v6 }}}
        - namespaceSelector: {}
          podSelector:
            matchExpressions:
              - {key: rollyard.dev/model-server, operator: Exists}
    {{- with concat $policy.extraEgress .Values.egressProxy.extraEgress }}
    {{- toYaml . | nindent 4 }}
    {{- end }}
{{- end }}
{{- if .Values.store.bundled.enabled }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {{- include "rollyard.metadata" (list . "store") | nindent 2 }}
spec:
  podSelector:
    matchLabels: {{- include "rollyard.selector" (list . "store") | nindent 6 }}
  policyTypes: [Ingress]
  ingress:
    - ports: [{port: 8333, protocol: TCP}]
{{- end }}
{{- end }}
