{{- /* What the CLI and the Python client need. */}}
{{- $name := include "rollyard.name" . }}
{{- $everyone := .Values.users }}
{{- range $tenant := include "rollyard.tenants" . | fromJsonArray }}
{{- $users := $.Values.users }}
{{- range $.Values.namespaces }}
{{- if eq .name $tenant.name }}{{ $users = concat $users (.users | default list) }}{{ end }}
{{- end }}
{{- $everyone = concat $everyone $users }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {{- include "rollyard.metadata" (list $ "user" .name) | nindent 2 }}
rules:
  - apiGroups: [rollyard.dev]
    resources: [agentspecs, benchmarks, rollouts]
    verbs: [get, list, watch, create, update, patch, delete, deletecollection]
  - {apiGroups: [""], resources: [configmaps], resourceNames: [rollyard-tenant], verbs: [get]}
  - {apiGroups: [""], resources: [pods, pods/log, events], verbs: [get, list, watch]}
  {{- with .store.secretName }}
  - {apiGroups: [""], resources: [secrets], resourceNames: [{{ . | quote }}], verbs: [get]}
  {{- end }}
{{- if $users }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {{- include "rollyard.metadata" (list $ "user" .name) | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ $name }}-user}
subjects: {{ uniq $users | toJson }}
{{- end }}
{{- end }}
{{- if $everyone }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {{- include "rollyard.metadata" (list . "doctor") | nindent 2 }}
rules:
  - {apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: [{{ $name }}-operator], verbs: [get]}
  {{- with include "rollyard.storeClaim" . }}
  - {apiGroups: [""], resources: [persistentvolumeclaims], resourceNames: [{{ . | quote }}], verbs: [get]}
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {{- include "rollyard.metadata" (list . "doctor") | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ $name }}-doctor}
subjects: {{ uniq $everyone | toJson }}
{{- end }}
{{- if .Values.store.bundled.enabled }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {{- include "rollyard.metadata" (list . "store-user") | nindent 2 }}
rules:
  - {apiGroups: [""], resources: [services], resourceNames: [{{ $name }}-store], verbs: [get]}
  - {apiGroups: [""], resources: [pods], verbs: [list]}
  - {apiGroups: [""], resources: [pods/portforward], resourceNames: [{{ $name }}-store-0], verbs: [get, create]}
{{- if $everyone }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {{- include "rollyard.metadata" (list . "store-user") | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ $name }}-store-user}
subjects: {{ uniq $everyone | toJson }}
{{- end }}
{{- end }}
