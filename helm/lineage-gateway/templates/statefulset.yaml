{{- if eq .Values.mode "shared" -}}
apiVersion: apps/v1
kind: StatefulSet
{{ include "lineage-gateway.metadata" (dict "root" .) }}
spec:
  replicas: {{ include "lineage-gateway.replicas" . }}
  serviceName: {{ include "lineage-gateway.fullname" . }}-headless
  {{- /* Otherwise an unready pod, such as one with a full buffer, would hold up its own upgrade. */}}
  podManagementPolicy: Parallel
  minReadySeconds: 10
  persistentVolumeClaimRetentionPolicy: {whenDeleted: Retain, whenScaled: Retain}
  selector:
    matchLabels:
      {{- include "lineage-gateway.selector" . | nindent 6 }}
  template:
    {{- include "lineage-gateway.pod" . | nindent 4 }}
  {{- /* Immutable, so nothing here may change with a version. */}}
  volumeClaimTemplates:
    - metadata:
        name: lineage-gateway-data
        {{- if include "lineage-gateway.mayHideReplicas" . }}
        {{- /* To `helm template`, every upgrade is an install. So Kubernetes is made to refuse it. */}}
        annotations:
          lineage-gateway/one-replica: >-
            Kubernetes refuses to add this to a StatefulSet of chart 0.1.0, whose second volume would
            be stranded. See docs/moving-a-buffer.md.
        {{- end }}
      spec:
        accessModes: [ReadWriteOnce]
        {{- with .Values.persistence.storageClass }}
        storageClassName: {{ quote . }}
        {{- end }}
        resources:
          requests:
            storage: {{ .Values.persistence.size }}
{{- end }}
