{{/* The gateway's config: the user's, over what the mode needs. */}}
{{- define "lineage-gateway.config" -}}
{{- $config := deepCopy .Values.config -}}
{{- $sidecar := eq .Values.mode "sidecar" -}}
{{- $host := ternary "127.0.0.1" "0.0.0.0" $sidecar -}}
{{- $defaults := dict
      "server" (dict "host" $host "port" 5080 "shutdown_seconds" (ternary 50 25 $sidecar))
      "admin" (dict "host" $host "port" 5081)
      "buffer" (dict "type" "postgres") -}}
{{- if include "lineage-gateway.migrates" . -}}
  {{- $_ := set $defaults.buffer "await_migration" true -}}
{{- end -}}
{{- if ne .Values.mode "postgres" -}}
  {{- $buffer := dict "type" "sqlite" "path" "/var/lib/lineage-gateway/data" -}}
  {{- $_ := set $buffer "max_bytes" (include "lineage-gateway.bufferRoom" . | int64) -}}
  {{- if $sidecar -}}
    {{- $_ := set $buffer "max_bytes" 268435456 -}}
    {{- $_ := set $buffer "retention_hours" 0 -}}
  {{- end -}}
  {{- $_ := set $defaults "buffer" $buffer -}}
{{- end -}}
{{- /* Not `merge`, which takes a user's 0 or false for unset. */ -}}
{{- range $section, $values := $defaults -}}
  {{- range $key, $value := get $config $section | default dict -}}
    {{- $_ := set $values $key $value -}}
  {{- end -}}
  {{- $_ := set $config $section $values -}}
{{- end -}}
{{- with include "lineage-gateway.adminSecret" . -}}
  {{- $_ := set $config.admin "token_file" (printf "/etc/secrets/%s/token" .) -}}
{{- end -}}
{{- if include "lineage-gateway.forwards" . -}}
  {{- $target := dict "type" "openlineage" "url" .Values.sidecar.forwardUrl "identifiers" "original" -}}
  {{- with .Values.sidecar.apiKeySecret -}}
    {{- if .name -}}
      {{- $_ := set $target "auth" (dict "type" "bearer" "token_file" (printf "/etc/secrets/%s/%s" .name .key)) -}}
    {{- end -}}
  {{- end -}}
  {{- $_ := set $config "targets" (dict "gateway" $target) -}}
{{- end -}}
{{- toYaml $config -}}
{{- end }}

{{- define "lineage-gateway.forwards" -}}
{{- if and (eq .Values.mode "sidecar") (not .Values.config.targets) }}true{{ end -}}
{{- end }}

{{/*
The name of the Secret that the chart makes for the admin token. It makes none if the values give a
token, or for a sidecar whose admin port only its own pod can reach.
*/}}
{{- define "lineage-gateway.adminSecret" -}}
{{- $admin := .Values.config.admin | default dict -}}
{{- $given := or $admin.token $admin.token_file -}}
{{- range .Values.env -}}
  {{- $given = or $given (hasPrefix "LINEAGE_GATEWAY_ADMIN__TOKEN" (toString .name)) -}}
{{- end -}}
{{- $private := and (eq .Values.mode "sidecar") (eq ($admin.host | default "127.0.0.1") "127.0.0.1") -}}
{{- if not (or $given $private) }}{{ include "lineage-gateway.fullname" . }}-admin-token{{ end -}}
{{- end }}

{{/* The Secrets to mount, as a JSON array. */}}
{{- define "lineage-gateway.secrets" -}}
{{- $names := .Values.secrets -}}
{{- if include "lineage-gateway.forwards" . -}}
  {{- $names = append $names .Values.sidecar.apiKeySecret.name -}}
{{- end -}}
{{- $names = append $names (include "lineage-gateway.adminSecret" .) -}}
{{- $names | compact | uniq | toJson -}}
{{- end }}

{{/* The most that buffer.max_bytes may be: a fifth of the volume is left for SQLite's own needs. */}}
{{- define "lineage-gateway.bufferRoom" -}}
{{- $size := ternary .Values.sidecar.volumeSizeLimit .Values.persistence.size (eq .Values.mode "sidecar") -}}
{{- $units := dict "M" 1e6 "G" 1e9 "T" 1e12 "Mi" 1048576 "Gi" 1073741824 "Ti" 1099511627776 -}}
{{- $room := mulf (regexFind "^[0-9.]+" $size) (get $units (regexFind "[A-Za-z]+$" $size)) 0.8 | int64 -}}
{{- range include "lineage-gateway.filesOnVolume" . | fromYaml -}}
  {{- $room = sub $room (mul (.max_file_bytes | default 104857600) (.max_files | default 0)) -}}
{{- end -}}
{{- $room -}}
{{- end }}

{{/* The file targets that write to the buffer's volume, by name, as YAML. */}}
{{- define "lineage-gateway.filesOnVolume" -}}
{{- $found := dict -}}
{{- range $name, $target := .Values.config.targets -}}
  {{- $path := toString $target.path -}}
  {{- $path = ternary $path (print "/var/lib/lineage-gateway/" $path) (isAbs $path) | clean -}}
  {{- $onVolume := hasPrefix "/var/lib/lineage-gateway/" $path -}}
  {{- range $.Values.extraVolumeMounts -}}
    {{- if hasPrefix (print (clean .mountPath) "/") $path }}{{ $onVolume = false }}{{ end -}}
  {{- end -}}
  {{- if and $onVolume (eq (toString $target.type) "file") }}{{ $_ := set $found $name $target }}{{ end -}}
{{- end -}}
{{- toYaml $found -}}
{{- end }}

{{/* Changes only with the settings that a running gateway cannot reload. */}}
{{- define "lineage-gateway.restartChecksum" -}}
{{- $config := include "lineage-gateway.config" . | fromYaml -}}
{{- $buffer := pick $config.buffer "type" "path" "url" "url_file" "schema" -}}
{{- list (pick $config.server "host" "port") (empty $config.server.tls) (pick $config.admin "host" "port") $buffer | toJson | sha256sum -}}
{{- end }}

{{- define "lineage-gateway.replicas" -}}
{{- kindIs "invalid" .Values.replicas | ternary (ternary 2 1 (eq .Values.mode "postgres")) .Values.replicas | int -}}
{{- end }}

{{/* What a pod needs from SIGTERM until the gateway has exited. */}}
{{- define "lineage-gateway.stopSeconds" -}}
{{- add (include "lineage-gateway.config" . | fromYaml).server.shutdown_seconds 10 -}}
{{- end }}

{{- define "lineage-gateway.maxBodyBytes" -}}
{{- (.Values.config.server | default dict).max_body_bytes | default 33554432 | int64 -}}
{{- end }}
