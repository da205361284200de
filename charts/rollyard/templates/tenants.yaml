{{- $name := include "rollyard.name" . }}
{{- $install := dict "version" .Chart.AppVersion "image" (include "rollyard.image" .) "toolchains" .Values.toolchains }}
{{- $_ := merge $install (dict "operatorNamespace" .Release.Namespace "operatorName" (printf "%s-operator" $name)) }}
{{- $_ := set $install "storeClaim" (include "rollyard.storeClaim" .) }}
{{- $_ := set $install "allowUnenforced" .Values.networkPolicy.allowUnenforced }}
{{- range include "rollyard.tenants" . | fromJsonArray }}
---
# How the CLI and the client find this namespace's store, and `rollyard doctor` the rest.
apiVersion: v1
kind: ConfigMap
metadata:
  name: rollyard-tenant
  namespace: {{ .name | quote }}
  labels: {{- include "rollyard.labels" (list $ "tenant") | nindent 4 }}
data:
  tenant.json: | {{- toPrettyJson . | nindent 4 }}
  install.json: | {{- toPrettyJson $install | nindent 4 }}
{{- end }}
