{{- if .Values.store.bundled.enabled }}
{{- $store := .Values.store.bundled }}
{{- $name := include "rollyard.name" . }}
{{- $component := list . "store" }}
{{- $buckets := list }}
{{- $scopes := list $store.seed }}
{{- range include "rollyard.tenants" . | fromJsonArray }}
  {{- $scopes = append $scopes (list .name .store.url .datasetPrefixes) }}
  {{- range prepend .datasetPrefixes .store.url }}{{ $buckets = append $buckets (urlParse .).host }}{{ end }}
{{- end }}
apiVersion: v1
kind: Service
metadata: {{- include "rollyard.metadata" $component | nindent 2 }}
spec:
  selector: {{- include "rollyard.selector" $component | nindent 4 }}
  ports:
    - {name: s3, port: 8333, targetPort: 8333}
---
# A StatefulSet for its pod's fixed name, to which the right to port-forward is limited.
apiVersion: apps/v1
kind: StatefulSet
metadata: {{- include "rollyard.metadata" $component | nindent 2 }}
spec:
  serviceName: {{ $name }}-store
  replicas: 1
  podManagementPolicy: Parallel  # otherwise a pod that never became ready blocks the upgrade that mends it
  selector:
    matchLabels: {{- include "rollyard.selector" $component | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "rollyard.selector" $component | nindent 8 }}
        {{- include "rollyard.noMeshLabels" . | nindent 8 }}
      annotations:
        {{- include "rollyard.noMeshAnnotations" . | nindent 8 }}
        checksum/identities: {{ toJson $scopes | sha256sum | quote }}
    spec:
      automountServiceAccountToken: false
      {{- include "rollyard.podSecurity" . | nindent 6 }}
      nodeSelector: {{ toJson $store.nodeSelector }}
      tolerations: {{ toJson $store.tolerations }}
      initContainers:
        - name: seal
          image: {{ $store.opensslImage | default (include "rollyard.image" .) | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          command: [sh, -c, {{ .Files.Get "files/seal-store.sh" | toJson }}]
          resources: {{ toJson $store.resources }}
          {{- include "rollyard.containerSecurity" . | nindent 10 }}
          volumeMounts:
            - {name: config, mountPath: /etc/seaweedfs}
      containers:
        - name: seaweedfs
          image: {{ $store.image | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          command:
            - weed
            - -logtostderr
            - server
            - -dir=/data
            - -ip=127.0.0.1
            - -ip.bind=127.0.0.1
            - -disableHttp
            # The default, but spelt out. Otherwise 4.18 redirects its own parts to the same master under another
            # name, and one that reconnects too quickly keeps a core busy for good.
            - -master.port.grpc=19333
            - -master.telemetry=false
            - -master.volumeSizeLimitMB=256
            - -volume.max=0
            - -volume.preStopSeconds=0
            - -s3
            - -s3.ip.bind=0.0.0.0
            - -s3.port=8333
            - -s3.port.iceberg=0
            - -s3.iam=false
            - -s3.config=/etc/identities/s3.json
          ports:
            - {name: s3, containerPort: 8333}
          startupProbe:
            exec:
              command: {{ concat (list "sh" "-c" (.Files.Get "files/create-buckets.sh") "create-buckets") (uniq $buckets) | toJson }}
            periodSeconds: 1
            timeoutSeconds: 60
            failureThreshold: 600
          readinessProbe:
            tcpSocket: {port: s3}
            timeoutSeconds: 5
          resources: {{ toJson $store.resources }}
          {{- include "rollyard.containerSecurity" . | nindent 10 }}
          volumeMounts:
            - {name: data, mountPath: /data}
            - {name: config, mountPath: /etc/seaweedfs, readOnly: true}
            - {name: identities, mountPath: /etc/identities, readOnly: true}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - name: data
          {{- if $store.persistence.enabled }}
          persistentVolumeClaim: {claimName: {{ include "rollyard.storeClaim" . | quote }}}
          {{- else }}
          emptyDir: {}
          {{- end }}
        - name: config
          emptyDir: {medium: Memory}
        - name: identities
          secret:
            secretName: {{ $name }}-store-server
            items: [{key: s3.json, path: s3.json}]
        - name: tmp
          emptyDir: {}
{{- if and $store.persistence.enabled (not $store.persistence.existingClaim) }}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {{- include "rollyard.metadata" $component | nindent 2 }}
  annotations:
    helm.sh/resource-policy: keep
    argocd.argoproj.io/sync-options: Delete=false
spec:
  accessModes: [ReadWriteOnce]
  {{- with include "rollyard.storageClass" . }}
  storageClassName: {{ . | quote }}
  {{- end }}
  resources:
    requests: {storage: {{ $store.persistence.size | quote }}}
{{- end }}
{{- end }}
