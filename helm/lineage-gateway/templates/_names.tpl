{{/* Short enough for the suffixes that this chart and the StatefulSet controller add. */}}
{{- define "lineage-gateway.fullname" -}}
{{- $name := ternary .Release.Name (printf "%s-lineage-gateway" .Release.Name) (contains "lineage-gateway" .Release.Name) -}}
{{- /* A Service's name must start with a letter; a release's need not. */ -}}
{{- if regexMatch "^[0-9]" $name }}{{ $name = printf "lineage-gateway-%s" .Release.Name }}{{ end -}}
{{- .Values.fullnameOverride | default $name | replace "." "-" | trunc 52 | trimSuffix "-" -}}
{{- end }}

{{/* A CronJob's name has at most 52 characters. */}}
{{- define "lineage-gateway.migrationName" -}}
{{- include "lineage-gateway.fullname" . | trunc 44 | trimSuffix "-" }}-migrate
{{- end }}

{{- define "lineage-gateway.selector" -}}
app.kubernetes.io/name: lineage-gateway
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "lineage-gateway.labels" -}}
{{ include "lineage-gateway.selector" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service | quote }}
helm.sh/chart: {{ printf "lineage-gateway-%s" .Chart.Version | replace "+" "_" | quote }}
{{- end }}

{{/* Takes a dict: root, and optionally name or suffix, labels and annotations. */}}
{{- define "lineage-gateway.metadata" -}}
metadata:
  name: {{ .name | default (print (include "lineage-gateway.fullname" .root) (.suffix | default "")) | quote }}
  namespace: {{ .root.Release.Namespace | quote }}
  labels:
    {{- merge dict (.labels | default dict) (include "lineage-gateway.labels" .root | fromYaml) | toYaml | nindent 4 }}
  {{- with .annotations }}
  annotations:
    {{- toYaml . | nindent 4 }}
  {{- end }}
{{- end }}

{{- define "lineage-gateway.image" -}}
{{- with .Values.image -}}
{{ .repository }}{{ if .digest }}@{{ .digest }}{{ else }}:{{ .tag | default $.Chart.AppVersion }}{{ end }}
{{- end -}}
{{- end }}
