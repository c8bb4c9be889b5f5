{{- include "lineage-gateway.check" . -}}
apiVersion: v1
kind: ConfigMap
{{ include "lineage-gateway.metadata" (dict "root" .) }}
data:
  gateway.yaml: |
    {{- include "lineage-gateway.config" . | nindent 4 }}
  {{- with (.Values.migrate | default dict).kafka }}
  {{- /* What `migrate` reads as the old config. */}}
  kafka.yaml: |
    {{- set (include "lineage-gateway.config" $ | fromYaml) "buffer" (set (deepCopy .) "type" "kafka") | toYaml | nindent 4 }}
  {{- end }}
