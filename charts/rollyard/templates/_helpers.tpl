{{- define "rollyard.name" -}}
{{- ternary .Release.Name (printf "%s-rollyard" .Release.Name) (contains "rollyard" .Release.Name) | trunc 40 | trimSuffix "-" -}}
{{- end }}

{{- define "rollyard.image" -}}
{{ .Values.image.repository }}:{{ .Values.image.tag | default .Chart.AppVersion }}
{{- end }}

{{/* Takes (list ROOT COMPONENT). */}}
{{- define "rollyard.selector" -}}
app.kubernetes.io/name: rollyard
app.kubernetes.io/instance: {{ (first .).Release.Name | quote }}
app.kubernetes.io/component: {{ last . }}
{{- end }}

{{/* Takes (list ROOT COMPONENT). */}}
{{- define "rollyard.labels" -}}
{{ include "rollyard.selector" . }}
app.kubernetes.io/version: {{ (first .).Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ (first .).Release.Service }}
{{- end }}

{{/* Takes (list ROOT COMPONENT) or (list ROOT COMPONENT NAMESPACE). The component ends the name. */}}
{{- define "rollyard.metadata" -}}
{{- $root := first . -}}
name: {{ include "rollyard.name" $root }}-{{ index . 1 }}
namespace: {{ ternary (last .) $root.Release.Namespace (eq (len .) 3) | quote }}
labels: {{- include "rollyard.labels" (slice . 0 2) | nindent 2 }}
{{- end }}

{{- define "rollyard.podSecurity" -}}
securityContext:
  runAsNonRoot: true
  {{- if ne (include "rollyard.platform" .) "openshift" }}{{/* which assigns these itself */}}
  runAsUser: 65532
  runAsGroup: 65532
  fsGroup: 65532
  {{- end }}
  fsGroupChangePolicy: OnRootMismatch
  seccompProfile: {type: RuntimeDefault}
enableServiceLinks: false
{{- with .Values.imagePullSecrets }}
imagePullSecrets:
  {{- range . }}
  - name: {{ . | quote }}
  {{- end }}
{{- end }}
{{- end }}

{{- define "rollyard.containerSecurity" -}}
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}
{{- end }}

{{/* The bundled store's claim, or nothing if it has none. */}}
{{- define "rollyard.storeClaim" -}}
{{- $store := .Values.store.bundled -}}
{{- if and $store.enabled $store.persistence.enabled -}}
{{- $store.persistence.existingClaim | default (printf "%s-store" (include "rollyard.name" .)) -}}
{{- end -}}
{{- end }}

{{/*
Not empty if the egress proxy runs. It needs a password that every render agrees on, or else it would restart
under Argo CD at each sync. A generated one will do where Helm can read it back, as for the bundled store.
*/}}
{{- define "rollyard.hasEgressProxy" -}}
{{- $bundled := .Values.store.bundled -}}
{{- $keeps := or $bundled.seed $bundled.enabled (lookup "v1" "Secret" .Release.Namespace "") -}}
{{- if and .Values.egressProxy.enabled (or .Values.egressProxy.password (and $bundled.createSecrets $keeps)) }}true{{ end -}}
{{- end }}
