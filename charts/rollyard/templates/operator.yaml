{{- $component := list . "operator" }}
apiVersion: v1
kind: ConfigMap
metadata: {{- include "rollyard.metadata" $component | nindent 2 }}
data:
  settings.json: | {{- include "rollyard.settings" . | nindent 4 }}
---
apiVersion: apps/v1
kind: Deployment
metadata: {{- include "rollyard.metadata" $component | nindent 2 }}
spec:
  replicas: {{ .Values.operator.replicas }}
  revisionHistoryLimit: 3
  selector:
    matchLabels: {{- include "rollyard.selector" $component | nindent 6 }}
  template:
    metadata:
      labels: {{ merge (include "rollyard.labels" $component | fromYaml) .Values.operator.podLabels (include "rollyard.noMeshLabels" . | fromYaml) | toJson }}
      {{- $checksum := list (include "rollyard.settings" .) .Values.store.bundled.seed | toJson | sha256sum }}
      annotations: {{ merge (dict "checksum/settings" $checksum) .Values.operator.podAnnotations (include "rollyard.noMeshAnnotations" . | fromYaml) | toJson }}
    spec:
      terminationGracePeriodSeconds: 30
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {{- include "rollyard.selector" $component | nindent 14 }}
      {{- include "rollyard.operatorPod" (list . (include "rollyard.operatorServing" . | fromYaml)) | nindent 6 }}
---
apiVersion: v1
kind: Service
metadata: {{- include "rollyard.metadata" $component | nindent 2 }}
spec:
  selector: {{- include "rollyard.selector" $component | nindent 4 }}
  ports:
    - {name: http, port: 8080, targetPort: http}
{{- if gt (int .Values.operator.replicas) 1 }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {{- include "rollyard.metadata" $component | nindent 2 }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {{- include "rollyard.selector" $component | nindent 6 }}
{{- end }}
