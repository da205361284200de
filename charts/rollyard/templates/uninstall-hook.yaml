# Stops the operator, cancels what is running and releases every pod's finalizer, while the RBAC still exists.
apiVersion: batch/v1
kind: Job
metadata: {{- include "rollyard.metadata" (list . "uninstall") | nindent 2 }}
  annotations:
    helm.sh/hook: pre-delete
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
spec:
  backoffLimit: 2
  activeDeadlineSeconds: 280
  template:
    metadata:
      labels: {{ merge (include "rollyard.labels" (list . "uninstall") | fromYaml) (include "rollyard.noMeshLabels" . | fromYaml) .Values.operator.podLabels | toJson }}
      annotations: {{ merge (include "rollyard.noMeshAnnotations" . | fromYaml) .Values.operator.podAnnotations | toJson }}
    spec:
      restartPolicy: Never
      {{- include "rollyard.operatorPod" (list . (dict "args" (list "--uninstall"))) | nindent 6 }}
