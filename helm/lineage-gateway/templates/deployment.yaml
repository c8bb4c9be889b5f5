{{- if eq .Values.mode "postgres" -}}
apiVersion: apps/v1
kind: Deployment
{{ include "lineage-gateway.metadata" (dict "root" .) }}
spec:
  {{- if not .Values.autoscaling.enabled }}
  replicas: {{ include "lineage-gateway.replicas" . }}
  {{- end }}
  {{- /* Order does not hold between two buffers, so Kafka's pods all give way at once. */}}
  {{- $atOnce := not (empty (.Values.migrate | default dict).kafka) }}
  minReadySeconds: {{ ternary 0 10 $atOnce }}
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: {{ ternary "100%" 1 $atOnce }}}
  selector:
    matchLabels:
      {{- include "lineage-gateway.selector" . | nindent 6 }}
  template:
    {{- include "lineage-gateway.pod" . | nindent 4 }}
{{- end }}
