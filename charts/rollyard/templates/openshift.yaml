{{- if eq (include "rollyard.platform" .) "openshift" }}
{{- $name := include "rollyard.name" . }}
{{- $constraints := printf "%s-%s" $name .Release.Namespace }}
# A task's image runs as its own user, often root. No stock constraint allows that beside a seccomp profile.
# This one allows what Pod Security `baseline` does, and only to the pods that the operator makes.
apiVersion: security.openshift.io/v1
kind: SecurityContextConstraints
metadata:
  name: {{ $constraints }}
  labels: {{- include "rollyard.labels" (list . "rollout") | nindent 4 }}
allowHostDirVolumePlugin: false
allowHostIPC: false
allowHostNetwork: false
allowHostPID: false
allowHostPorts: false
allowPrivilegedContainer: false
allowPrivilegeEscalation: true
allowedCapabilities: [AUDIT_WRITE, CHOWN, DAC_OVERRIDE, FOWNER, FSETID, KILL, MKNOD, NET_BIND_SERVICE, SETFCAP, SETGID, SETPCAP, SETUID, SYS_CHROOT]
readOnlyRootFilesystem: false
runAsUser: {type: RunAsAny}
fsGroup: {type: RunAsAny}
supplementalGroups: {type: RunAsAny}
seLinuxContext: {type: MustRunAs}
seccompProfiles: [runtime/default{{ if .Values.builds.unconfined }}, unconfined{{ end }}]
volumes: [configMap, downwardAPI, emptyDir, projected, secret{{ if eq .Values.toolchainDelivery "ImageVolume" }}, image{{ end }}]
{{- range include "rollyard.tenants" . | fromJsonArray }}
{{- if eq .serviceAccountName (printf "%s-rollout" $name) }}
---
apiVersion: v1
kind: ServiceAccount
metadata: {{- include "rollyard.metadata" (list $ "rollout" .name) | nindent 2 }}
automountServiceAccountToken: false
{{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {{- include "rollyard.metadata" (list $ "rollout" .name) | nindent 2 }}
rules:
  - {apiGroups: [security.openshift.io], resources: [securitycontextconstraints], resourceNames: [{{ $constraints }}], verbs: [use]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {{- include "rollyard.metadata" (list $ "rollout" .name) | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ $name }}-rollout}
subjects:
  - {kind: ServiceAccount, name: {{ .serviceAccountName | quote }}, namespace: {{ .name | quote }}}
{{- end }}
{{- end }}
