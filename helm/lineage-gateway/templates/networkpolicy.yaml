{{- if .Values.networkPolicy.enabled -}}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
{{ include "lineage-gateway.metadata" (dict "root" .) }}
spec:
  podSelector:
    matchLabels:
      {{- include "lineage-gateway.selector" . | nindent 6 }}
  policyTypes: [Ingress]
  ingress:
    - ports: [{port: ingest}]
      from:
        {{- .Values.networkPolicy.ingestFrom | default (list (dict "namespaceSelector" dict)) | toYaml | nindent 8 }}
    {{- /* A rule with no peers would admit everyone. */}}
    {{- with .Values.networkPolicy.adminFrom }}
    - ports: [{port: admin}]
      from:
        {{- toYaml . | nindent 8 }}
    {{- end }}
{{- end }}
