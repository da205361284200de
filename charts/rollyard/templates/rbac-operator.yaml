{{- $name := include "rollyard.name" . }}
{{- $subjects := list (dict "kind" "ServiceAccount" "name" (printf "%s-operator" $name) "namespace" .Release.Namespace) }}
apiVersion: v1
kind: ServiceAccount
metadata: {{- include "rollyard.metadata" (list . "operator") | nindent 2 }}
  annotations: {{ toJson .Values.operator.serviceAccountAnnotations }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {{- include "rollyard.metadata" (list . "leader") | nindent 2 }}
rules:
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [create]}
  - {apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: [{{ $name }}-operator], verbs: [get, patch]}
  - {apiGroups: [""], resources: [namespaces], resourceNames: [{{ .Release.Namespace | quote }}], verbs: [get]}
  - {apiGroups: [apps], resources: [deployments/scale], resourceNames: [{{ $name }}-operator], verbs: [get, patch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {{- include "rollyard.metadata" (list . "leader") | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ $name }}-leader}
subjects: {{ toJson $subjects }}
{{- range include "rollyard.tenants" . | fromJsonArray }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {{- include "rollyard.metadata" (list $ "operator" .name) | nindent 2 }}
rules:
  - {apiGroups: [rollyard.dev], resources: [rollouts], verbs: [get, list, watch, create, patch, delete]}
  - {apiGroups: [rollyard.dev], resources: [agentspecs, benchmarks], verbs: [get, list, watch]}
  - {apiGroups: [rollyard.dev], resources: [rollouts/status, benchmarks/status], verbs: [patch]}
  - {apiGroups: [rollyard.dev], resources: [rollouts/finalizers, benchmarks/finalizers], verbs: [update]}
  - {apiGroups: [""], resources: [pods], verbs: [get, list, watch, create, patch, delete]}
  - {apiGroups: [""], resources: [pods/log], verbs: [get]}  # to ask whether a pod's node still answers
  - {apiGroups: [""], resources: [events], verbs: [create]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {{- include "rollyard.metadata" (list $ "operator" .name) | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ $name }}-operator}
subjects: {{ toJson $subjects }}
{{- end }}
{{- if semverCompare "<1.33.0-0" .Capabilities.KubeVersion.Version }}
---
# Before 1.33 a namespace's contents are deleted in no order, so the RoleBinding above can vanish while
# pods still carry our finalizer.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $name }}-{{ .Release.Namespace }}-finalizers
  labels: {{- include "rollyard.labels" (list . "operator") | nindent 4 }}
rules:
  - {apiGroups: [""], resources: [pods], verbs: [get, list, watch, patch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ $name }}-{{ .Release.Namespace }}-finalizers
  labels: {{- include "rollyard.labels" (list . "operator") | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ $name }}-{{ .Release.Namespace }}-finalizers}
subjects: {{ toJson $subjects }}
{{- end }}
