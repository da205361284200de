{{/* What the operator's pod and the uninstall hook's pod share. Takes (list ROOT EXTRA-CONTAINER-FIELDS). */}}
{{- define "rollyard.operatorPod" -}}
{{- $root := first . -}}
{{- $name := include "rollyard.name" $root -}}
{{- $store := $root.Values.store -}}
serviceAccountName: {{ $name }}-operator
{{ include "rollyard.podSecurity" $root }}
{{- range $key, $value := pick $root.Values.operator "nodeSelector" "tolerations" "affinity" "priorityClassName" }}
{{- if $value }}
{{ $key }}: {{ toJson $value }}
{{- end }}
{{- end }}
containers:
  - name: operator
    image: {{ include "rollyard.image" $root | quote }}
    imagePullPolicy: {{ $root.Values.image.pullPolicy }}
    command: [rollyard, operator, --config, /etc/rollyard/settings.json]
    {{- last . | toYaml | nindent 4 }}
    env:
      - name: POD_NAME
        valueFrom: {fieldRef: {fieldPath: metadata.name}}
      - name: POD_IP
        valueFrom: {fieldRef: {fieldPath: status.podIP}}
      {{- with $root.Values.operator.env }}
      {{- toYaml . | nindent 6 }}
      {{- end }}
    {{- with ternary (printf "%s-store-operator" $name) $store.secretName $store.bundled.enabled }}
    envFrom:
      - secretRef: {name: {{ . | quote }}}
    {{- end }}
    resources: {{ toJson $root.Values.operator.resources }}
    {{- include "rollyard.containerSecurity" $root | nindent 4 }}
    volumeMounts:
      - {name: settings, mountPath: /etc/rollyard, readOnly: true}
      - {name: tmp, mountPath: /tmp}
volumes:
  - name: settings
    configMap: {name: {{ $name }}-operator}
  - name: tmp
    emptyDir: {}
{{- end }}

{{- define "rollyard.operatorServing" -}}
ports:
  - {name: http, containerPort: 8080}
startupProbe:
  httpGet: {path: /healthz, port: http}
  periodSeconds: 1
  timeoutSeconds: 5
  failureThreshold: 180
readinessProbe:
  httpGet: {path: /readyz, port: http}
  periodSeconds: 2
  timeoutSeconds: 5
  failureThreshold: 10
livenessProbe:
  httpGet: {path: /healthz, port: http}
  periodSeconds: 20
  timeoutSeconds: 10
{{- end }}
