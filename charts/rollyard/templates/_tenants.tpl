{{/* The served namespaces with every default filled in, as a JSON list of api.settings.Tenant. */}}
{{- define "rollyard.tenants" -}}
{{- $store := .Values.store -}}
{{- $name := include "rollyard.name" . -}}
{{- if and $store.bundled.enabled (or $store.url $store.secretName) -}}
  {{- fail "store.url and store.secretName are for a store of your own: also set store.bundled.enabled=false" -}}
{{- end -}}
{{- $tenants := list -}}
{{- range .Values.namespaces | default (list (dict "name" .Release.Namespace)) -}}
  {{- $given := deepCopy (.store | default dict) -}}
  {{- $home := eq .name $.Release.Namespace -}}
  {{- if and $home (gt (len $.Values.namespaces) 1) -}}
    {{- fail (printf "namespaces lists the release's own, %s, beside others: whoever runs rollouts there could take the operator's keys to every namespace's results. Install the release in a namespace of its own" .name) -}}
  {{- end -}}
  {{- $own := dict "options" (deepCopy $store.options) -}}
  {{- if $store.bundled.enabled -}}
    {{- $bucket := printf "rollyard-%s" .name -}}
    {{- if gt (len $bucket) 63 -}}
      {{- $bucket = printf "%s-%s" (trunc 54 $bucket) (sha256sum .name | trunc 8) -}}
    {{- end -}}
    {{- $_ := set $own "url" (printf "s3://%s" (ternary "rollyard" $bucket $home)) -}}
    {{- $_ := set $own "secretName" (printf "%s-store" $name) -}}
    {{- $_ := set $own "service" (dict "namespace" $.Release.Namespace "name" (printf "%s-store" $name) "port" 8333) -}}
    {{- $endpoint := printf "http://%s-store.%s.svc:8333" $name $.Release.Namespace -}}
    {{- $_ := merge $own.options (dict "endpoint" $endpoint "region" "us-east-1") -}}
  {{- else if $home -}}
    {{- $_ := set $own "url" $store.url -}}
    {{- with $store.secretName }}{{ $_ := set $own "secretName" . }}{{ end -}}
  {{- end -}}
  {{- $own = mergeOverwrite $own $given -}}
  {{- if not $own.url -}}
    {{- fail (printf "namespace %s has no store: set %s" .name (ternary "store.url" "its store.url under namespaces" $home)) -}}
  {{- end -}}
  {{- $_ := set $own "url" (trimSuffix "/" $own.url) -}}
  {{- $prefixes := .datasetPrefixes | default (list (printf "%s/datasets" $own.url)) -}}
  {{- $tenant := dict "name" .name "store" $own "datasetPrefixes" $prefixes -}}
  {{- $account := ternary (printf "%s-rollout" $name) "" (eq (include "rollyard.platform" $) "openshift") -}}
  {{- with .serviceAccountName | default $account }}{{ $_ := set $tenant "serviceAccountName" . }}{{ end -}}
  {{- $shared := $.Values.builds.repository -}}
  {{- with dig "builds" "repository" "" . | default (and $shared (printf "%s/%s" $shared .name)) -}}
    {{- $_ := set $tenant "builds" (dict "repository" .) -}}
  {{- end -}}
  {{- with and $tenant.builds (dig "builds" "secretName" "" . | default $.Values.builds.secretName) -}}
    {{- $_ := set $tenant.builds "secretName" . -}}
  {{- end -}}
  {{- range append $prefixes $own.url -}}
    {{- if and $store.bundled.enabled (not (hasPrefix "s3://" .)) -}}
      {{- fail (printf "%s is not in the bundled store: write s3://..., or set store.bundled.enabled=false" .) -}}
    {{- end -}}
  {{- end -}}
  {{- range $tenants -}}
    {{- if eq .name $tenant.name }}{{ fail (printf "namespaces lists %s twice" .name) }}{{ end -}}
    {{- if and .builds $tenant.builds (eq .builds.repository $tenant.builds.repository) -}}
      {{- fail (printf "namespaces %s and %s could overwrite each other's images: give each a builds.repository of its own" .name $tenant.name) -}}
    {{- end -}}
    {{- $theirs := printf "%s/" .store.url -}}
    {{- $ours := printf "%s/" $own.url -}}
    {{- if or (hasPrefix $theirs $ours) (hasPrefix $ours $theirs) -}}
      {{- fail (printf "namespaces %s and %s could read each other's results: give each a store.url outside the other's" .name $tenant.name) -}}
    {{- end -}}
  {{- end -}}
  {{- $tenants = append $tenants $tenant -}}
{{- end -}}
{{- toJson $tenants -}}
{{- end }}

{{/* api.settings.Settings. */}}
{{- define "rollyard.settings" -}}
{{- $settings := pick .Values "imagePullSecrets" "toolchains" "defaults" "captureResources" "nodeLostAfter" "keepFinished" "inspectImages" -}}
{{- $_ := set $settings "image" (include "rollyard.image" .) -}}
{{- $_ := set $settings "imagePullPolicy" .Values.image.pullPolicy -}}
{{- $_ := set $settings "toolchainDelivery" (include "rollyard.toolchainDelivery" .) -}}
{{- $_ := set $settings "storeRetryFor" .Values.store.retryFor -}}
{{- $_ := set $settings "networkPolicy" (pick .Values.networkPolicy "enabled" "allowUnenforced") -}}
{{- $_ := set $settings "builds" (omit .Values.builds "repository" "secretName" "extraEgress") -}}
{{- if include "rollyard.hasEgressProxy" . -}}
{{- $name := printf "%s-egress" (include "rollyard.name" .) -}}
{{- $_ := set $settings "egressProxy" (dict "host" (printf "%s.%s.svc" $name .Release.Namespace) "port" 8888 "secretName" $name) -}}
{{- end -}}
{{- with .Values.maxPodDisk | default (ternary "10Gi" "" (eq (include "rollyard.platform" .) "autopilot")) -}}
  {{- $_ := set $settings "maxPodDisk" . -}}
{{- end -}}
{{- $_ := set $settings "operatorNamespace" .Release.Namespace -}}
{{- $_ := set $settings "operatorName" (printf "%s-operator" (include "rollyard.name" .)) -}}
{{- $_ := set $settings "namespaces" (include "rollyard.tenants" . | fromJsonArray) -}}
{{- toPrettyJson $settings -}}
{{- end }}
