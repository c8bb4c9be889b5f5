{{/* What the gateway's container has in every mode. */}}
{{- define "lineage-gateway.container" -}}
name: lineage-gateway
image: {{ include "lineage-gateway.image" . | quote }}
imagePullPolicy: {{ .Values.image.pullPolicy }}
args: [serve]
workingDir: /var/lib/lineage-gateway
terminationMessagePolicy: FallbackToLogsOnError
env:
  - name: LINEAGE_GATEWAY_CONFIG
    value: /etc/lineage-gateway/gateway.yaml
  {{- if eq .Values.mode "postgres" }}
  - name: TMPDIR
    value: /var/lib/lineage-gateway
  {{- end }}
  {{- /* Not in the ConfigMap, which pods from an older template and image read too. */}}
  {{- if and (eq .Values.mode "sidecar") (not (hasKey (.Values.config.buffer | default dict) "ephemeral")) }}
  - name: LINEAGE_GATEWAY_BUFFER__EPHEMERAL
    value: "true"
  {{- end }}
  {{- with .Values.env }}
  {{- toYaml . | nindent 2 }}
  {{- end }}
{{- with .Values.envFrom }}
envFrom:
  {{- toYaml . | nindent 2 }}
{{- end }}
{{- /* No subPath: Kubernetes would never update the file. */}}
volumeMounts:
  - name: lineage-gateway-data
    mountPath: /var/lib/lineage-gateway
  - name: lineage-gateway-config
    mountPath: /etc/lineage-gateway
    readOnly: true
  {{- range $index, $name := include "lineage-gateway.secrets" . | fromJsonArray }}
  - name: lineage-gateway-secret-{{ $index }}
    mountPath: /etc/secrets/{{ $name }}
    readOnly: true
  {{- end }}
  {{- with .Values.extraVolumeMounts }}
  {{- toYaml . | nindent 2 }}
  {{- end }}
{{- end }}

{{/* Every volume but the data's. */}}
{{- define "lineage-gateway.volumes" -}}
- name: lineage-gateway-config
  configMap:
    name: {{ include "lineage-gateway.fullname" . | quote }}
{{- range $index, $name := include "lineage-gateway.secrets" . | fromJsonArray }}
- name: lineage-gateway-secret-{{ $index }}
  secret:
    secretName: {{ $name | quote }}
{{- end }}
{{- with .Values.extraVolumes }}
{{ toYaml . }}
{{- end }}
{{- end }}
