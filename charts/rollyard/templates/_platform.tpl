{{/* kubernetes, openshift or autopilot. */}}
{{- define "rollyard.platform" -}}
{{- if ne .Values.platform "auto" }}{{ .Values.platform }}
{{- else if .Capabilities.APIVersions.Has "security.openshift.io/v1" }}openshift
{{- else if .Capabilities.APIVersions.Has "auto.gke.io/v1" }}autopilot
{{- else }}kubernetes
{{- end -}}
{{- end }}

{{/* Copy or ImageVolume. Only whoever may install CRDs is sure to have the right to list nodes. */}}
{{- define "rollyard.toolchainDelivery" -}}
{{- if ne .Values.toolchainDelivery "auto" }}{{ .Values.toolchainDelivery }}
{{- else if and .Values.crds.install (eq (include "rollyard.platform" .) "kubernetes") }}
  {{- include "rollyard.deliveryOn" (lookup "v1" "Node" "" "").items }}
{{- else }}Copy
{{- end -}}
{{- end }}

{{/* The best delivery that all of these nodes have. A kubelet has image volumes on by default from 1.35. */}}
{{- define "rollyard.deliveryOn" -}}
{{- $oldest := dict "containerd" "2.1" "cri-o" "1.33" -}}
{{- $able := not (empty .) -}}
{{- range . -}}
  {{- $kubelet := dig "status" "nodeInfo" "kubeletVersion" "" . | regexFind "[0-9]+[.][0-9]+" | default "0" -}}
  {{- $runtime := dig "status" "nodeInfo" "containerRuntimeVersion" "" . | splitList "://" -}}
  {{- $version := last $runtime | regexFind "[0-9]+[.][0-9]+" | default "0" -}}
  {{- $needed := get $oldest (first $runtime) -}}
  {{- $able = and $able $needed (semverCompare ">=1.35" $kubelet) (semverCompare (print ">=" $needed) $version) -}}
{{- end -}}
{{- if $able }}ImageVolume{{ else }}Copy{{ end -}}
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
