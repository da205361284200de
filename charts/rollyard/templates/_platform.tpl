{{/* kubernetes, openshift or autopilot. */}}
{{- define "rollyard.platform" -}}
{{- if ne .Values.platform "auto" }}{{ .Values.platform }}
{{- else if .Capabilities.APIVersions.Has "security.openshift.io/v1" }}openshift
{{- else if .Capabilities.APIVersions.Has "auto.gke.io/v1" }}autopilot
{{- else }}kubernetes
{{- end -}}
{{- end }}

{{/* The labels and annotations that keep a mesh's proxy out of a pod. Rollout pods have none to talk to. */}}
{{- define "rollyard.noMeshLabels" -}}
sidecar.istio.io/inject: "false"
istio.io/dataplane-mode: none
{{- end }}
{{- define "rollyard.noMeshAnnotations" -}}
linkerd.io/inject: disabled
{{- end }}

{{/*
The class for the bundled store's claim, or nothing for the cluster's default. EKS has a class and no default.
Only whoever may install CRDs is sure to have the right to list classes.
*/}}
{{- define "rollyard.storageClass" -}}
{{- $claim := lookup "v1" "PersistentVolumeClaim" .Release.Namespace (printf "%s-store" (include "rollyard.name" .)) -}}
{{- if .Values.store.bundled.persistence.storageClass -}}
  {{- .Values.store.bundled.persistence.storageClass -}}
{{- else if $claim -}}
  {{- dig "spec" "storageClassName" "" $claim -}}
{{- else if .Values.crds.install -}}
  {{- $names := list -}}
  {{- $hasDefault := false -}}
  {{- range (lookup "storage.k8s.io/v1" "StorageClass" "" "").items -}}
    {{- if ne .provisioner "kubernetes.io/no-provisioner" }}{{ $names = append $names .metadata.name }}{{ end -}}
    {{- $hasDefault = or $hasDefault (eq (dig "annotations" "storageclass.kubernetes.io/is-default-class" "" .metadata) "true") -}}
  {{- end -}}
  {{- if $hasDefault -}}
  {{- else if eq (len $names) 1 }}{{ first $names }}
  {{- else if has "gp3" $names }}gp3
  {{- else if has "gp2" $names }}gp2
  {{- end -}}
{{- end -}}
{{- end }}

{{/* Egress rules for DNS, as JSON. A cache on the node may also answer at the address of kube-dns's Service. */}}
{{- define "rollyard.dnsRules" -}}
{{- $peers := .Values.networkPolicy.dns -}}
{{- if .Values.crds.install -}}
  {{- range lookup "v1" "Service" "kube-system" "kube-dns" | dig "spec" "clusterIPs" list -}}
    {{- if ne . "None" -}}
      {{- $peers = append $peers (dict "ipBlock" (dict "cidr" (printf "%s/%s" . (ternary "128" "32" (contains ":" .))))) -}}
    {{- end -}}
  {{- end -}}
{{- end -}}
{{- $openshift := dict "namespaceSelector" (dict "matchLabels" (dict "kubernetes.io/metadata.name" "openshift-dns")) -}}
{{- $rules := list -}}
{{- range list (list 53 $peers) (list 5353 (list $openshift)) -}}
  {{- $ports := list (dict "port" (first .) "protocol" "UDP") (dict "port" (first .) "protocol" "TCP") -}}
  {{- $rules = append $rules (dict "to" (last .) "ports" $ports) -}}
{{- end -}}
{{- toJson $rules -}}
{{- end }}
