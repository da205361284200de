{{- if include "rollyard.hasEgressProxy" . }}
{{- $proxy := .Values.egressProxy }}
{{- $component := list . "egress" }}
{{- $tenants := include "rollyard.tenants" . | fromJsonArray }}
{{- $name := printf "%s-egress-server" (include "rollyard.name" .) }}
{{- $kept := lookup "v1" "Secret" .Release.Namespace $name | dig "data" "password" "" | b64dec }}
{{- $derived := "" }}
{{- with .Values.store.bundled.seed }}{{ $derived = printf "egress/%s" . | sha256sum }}{{ end }}
{{- $password := $proxy.password | default $kept | default $derived | default (randAlphaNum 48) }}
{{- $lines := list "Port 8888" "Timeout 3600" "MaxClients 4096" "LogLevel Error" (printf "BasicAuth rollyard %s" $password) }}
{{- $config := printf "%s\n" (concat $lines $proxy.extraConfig | join "\n") }}
{{- range $tenants }}
---
apiVersion: v1
kind: Secret
metadata: {{- include "rollyard.metadata" (list $ "egress" .name) | nindent 2 }}
data:
  password: {{ b64enc $password }}
{{- end }}
---
apiVersion: v1
kind: Secret
metadata: {{- include "rollyard.metadata" (list . "egress-server") | nindent 2 }}
data:
  password: {{ b64enc $password }}
  tinyproxy.conf: {{ b64enc $config }}
---
apiVersion: apps/v1
kind: Deployment
metadata: {{- include "rollyard.metadata" $component | nindent 2 }}
spec:
  replicas: {{ $proxy.replicas }}
  revisionHistoryLimit: 3
  selector:
    matchLabels: {{- include "rollyard.selector" $component | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "rollyard.labels" $component | nindent 8 }}
        {{- include "rollyard.noMeshLabels" . | nindent 8 }}
      annotations:
        checksum/config: {{ sha256sum $config | quote }}
        {{- include "rollyard.noMeshAnnotations" . | nindent 8 }}
    spec:
      automountServiceAccountToken: false
      {{- include "rollyard.podSecurity" . | nindent 6 }}
      {{- range $key, $value := pick .Values.operator "nodeSelector" "tolerations" "priorityClassName" }}
      {{- if $value }}
      {{ $key }}: {{ toJson $value }}
      {{- end }}
      {{- end }}
      containers:
        - name: tinyproxy
          image: {{ include "rollyard.image" . | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          command: [tinyproxy, -d, -c, /etc/egress/tinyproxy.conf]
          ports:
            - {name: proxy, containerPort: 8888}
          startupProbe:
            tcpSocket: {port: proxy}
            periodSeconds: 1
            failureThreshold: 120
          resources: {{ toJson $proxy.resources }}
          {{- include "rollyard.containerSecurity" . | nindent 10 }}
          volumeMounts:
            - {name: config, mountPath: /etc/egress, readOnly: true}
      volumes:
        - name: config
          secret: {secretName: {{ $name }}}
---
apiVersion: v1
kind: Service
metadata: {{- include "rollyard.metadata" $component | nindent 2 }}
spec:
  selector: {{- include "rollyard.selector" $component | nindent 4 }}
  ports:
    - {name: proxy, port: 8888, targetPort: proxy}
{{- end }}
