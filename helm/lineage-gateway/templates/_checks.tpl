{{/* Refuses values that would install, and then be open, lose events or never start. */}}
{{- define "lineage-gateway.check" -}}
{{- $config := include "lineage-gateway.config" . | fromYaml -}}
{{- include "lineage-gateway.checkOldBuffers" . -}}
{{- if eq .Values.mode "sidecar" -}}
  {{- include "lineage-gateway.checkSidecar" (dict "root" . "config" $config) -}}
{{- else -}}
  {{- include "lineage-gateway.checkService" (dict "root" . "config" $config) -}}
{{- end -}}
{{- include "lineage-gateway.checkSecrets" . -}}
{{- if ne (eq .Values.mode "postgres") (eq $config.buffer.type "postgres") -}}
  {{- fail "config.buffer.type must be postgres with `mode: postgres`, and sqlite in the other modes" -}}
{{- end -}}
{{- if eq .Values.mode "postgres" -}}
  {{- include "lineage-gateway.checkDatabase" $config.buffer -}}
  {{- include "lineage-gateway.checkSharedFiles" . -}}
{{- else -}}
  {{- include "lineage-gateway.checkVolume" (dict "root" . "buffer" $config.buffer) -}}
{{- end -}}
{{- end }}

{{- define "lineage-gateway.checkService" -}}
{{- $auth := .config.auth | default dict -}}
{{- if not (or $auth.api_keys $auth.jwt (eq (toString $auth.allow_anonymous) "true")) -}}
  {{- fail `Nobody may send events yet. Make a key:

  kubectl create secret generic lineage-gateway-key --from-literal=api-key="$(openssl rand -hex 24)"

and put this in your values:

  secrets: [lineage-gateway-key]
  config:
    auth:
      api_keys:
        - {name: spark, key_file: /etc/secrets/lineage-gateway-key/api-key}

Or set config.auth.jwt. To take events from anyone, set config.auth.allow_anonymous: true.` -}}
{{- end -}}
{{- range $section := list "server" "admin" -}}
  {{- if not (has (get $.config $section).host (list "0.0.0.0" "::")) -}}
    {{- fail (printf "config.%s.host must be 0.0.0.0 or ::, or probes and Services cannot reach the pod" $section) -}}
  {{- end -}}
{{- end -}}
{{- with .root.Values -}}
  {{- if and .autoscaling.enabled (ne .mode "postgres") -}}
    {{- fail "`mode: shared` has one replica. For autoscaling, set `mode: postgres` and config.buffer.url_file, as docs/guide/3-kubernetes.md shows" -}}
  {{- end -}}
  {{- if and .ingress.enabled (not .ingress.host) -}}
    {{- fail "ingress.enabled needs ingress.host" -}}
  {{- end -}}
  {{- if and .networkPolicy.enabled .serviceMonitor.enabled (not .networkPolicy.adminFrom) -}}
    {{- fail "the NetworkPolicy would block the ServiceMonitor: add Prometheus to networkPolicy.adminFrom" -}}
  {{- end -}}
{{- end -}}
{{- end }}

{{- define "lineage-gateway.checkSidecar" -}}
{{- if semverCompare "<1.29.0-0" .root.Capabilities.KubeVersion.Version -}}
  {{- fail "`mode: sidecar` needs Kubernetes 1.29: an older one waits for the sidecar to end before it starts the driver" -}}
{{- end -}}
{{- if or .config.server.tls (ne .config.server.host "127.0.0.1") -}}
  {{- fail "a sidecar listens on 127.0.0.1 without TLS: remove config.server.host and config.server.tls" -}}
{{- end -}}
{{- if .config.receivers -}}
  {{- fail "config.receivers would make every driver's sidecar take events from the topic, into a buffer that ends with its pod" -}}
{{- end -}}
{{- range $name, $target := include "lineage-gateway.filesOnVolume" .root | fromYaml -}}
  {{- if not $target.max_files -}}
    {{- fail (printf "config.targets.%s writes to a volume that ends with its pod: put its path on one of extraVolumes, or set max_files if the files may be lost" $name) -}}
  {{- end -}}
{{- end -}}
{{- range $option := list "autoscaling" "ingress" "networkPolicy" "serviceMonitor" "prometheusRule" "grafanaDashboard" -}}
  {{- if (get $.root.Values $option).enabled -}}
    {{- fail (printf "%s.enabled has no effect with `mode: sidecar`" $option) -}}
  {{- end -}}
{{- end -}}
{{- end }}

{{- define "lineage-gateway.checkDatabase" -}}
{{- if not (or .url .url_file) -}}
  {{- fail `The gateway needs its database's URL. Put that in a Secret:

  kubectl create secret generic lineage-gateway-database \
    --from-literal=url="postgresql://USER:$PASSWORD@HOST/DATABASE?sslmode=require"

and add this to your values:

  secrets: [lineage-gateway-database]   # beside those that you have
  config:
    buffer: {url_file: /etc/secrets/lineage-gateway-database/url}` -}}
{{- end -}}
{{- /* Such keys are left over from another mode, and no new pod would start with them. */ -}}
{{- with omit . "type" "url" "url_file" "password" "password_file" "schema" "max_bytes" "retention_hours" "keep_latest_days" "await_migration" -}}
  {{- fail (printf "a PostgreSQL buffer has no %s: take that out of config.buffer" (keys . | sortAlpha | join ", ")) -}}
{{- end -}}
{{- end }}

{{/* Any replica may come to deliver, so a file that only one of them sees would get a part of the events. */}}
{{- define "lineage-gateway.checkSharedFiles" -}}
{{- range $name, $target := .Values.config.targets -}}
  {{- if eq (toString $target.type) "file" -}}
    {{- $path := toString $target.path -}}
    {{- $path = ternary $path (print "/var/lib/lineage-gateway/" $path) (isAbs $path) | clean -}}
    {{- $mount := dict "mountPath" "" -}}
    {{- range $.Values.extraVolumeMounts -}}
      {{- if and (hasPrefix (print (clean .mountPath) "/") $path) (gt (len .mountPath) (len $mount.mountPath)) }}{{ $mount = . }}{{ end -}}
    {{- end -}}
    {{- $isShared := false -}}
    {{- range $.Values.extraVolumes -}}
      {{- if eq (toString .name) (toString $mount.name) -}}
        {{- $isShared = not (or (pick . "emptyDir" "ephemeral" "hostPath") $mount.subPathExpr) -}}
        {{- with .persistentVolumeClaim -}}
          {{- with lookup "v1" "PersistentVolumeClaim" $.Release.Namespace .claimName -}}
            {{- $isShared = and $isShared (has "ReadWriteMany" .spec.accessModes) -}}
          {{- end -}}
        {{- end -}}
      {{- end -}}
    {{- end -}}
    {{- if not $isShared -}}
      {{- fail (printf "config.targets.%s needs a volume that all replicas share, since any of them may deliver: put its path on a ReadWriteMany volume, with extraVolumes and extraVolumeMounts" $name) -}}
    {{- end -}}
  {{- end -}}
{{- end -}}
{{- end }}

{{- define "lineage-gateway.checkVolume" -}}
{{- if or .buffer.url .buffer.url_file -}}
  {{- fail "config.buffer names a database, which only `mode: postgres` uses" -}}
{{- end -}}
{{- $room := include "lineage-gateway.bufferRoom" .root | int64 -}}
{{- if or (le $room 0) (gt (int64 .buffer.max_bytes) $room) -}}
  {{- $size := ternary "sidecar.volumeSizeLimit" "persistence.size" (eq .root.Values.mode "sidecar") -}}
  {{- fail (printf "config.buffer.max_bytes and the file targets (max_file_bytes times max_files) must fit in 80%% of %s; that leaves %d bytes for the buffer" $size (max $room 0)) -}}
{{- end -}}
{{- if and (isAbs .buffer.path) (not (hasPrefix "/var/lib/lineage-gateway/" (printf "%s/" .buffer.path))) -}}
  {{- fail "config.buffer.path must be on the volume, under /var/lib/lineage-gateway" -}}
{{- end -}}
{{- end }}
