{{/*
For a chart that has this one as a dependency, with `mode: sidecar`. In a pod's spec:

    {{- include "lineage-gateway.sidecar" (index .Subcharts "lineage-gateway") | nindent 6 }}

A pod with init containers or volumes of its own takes the two lists below instead.
*/}}
{{- define "lineage-gateway.sidecar" -}}
{{- /* A deleted pod's driver stops first. It keeps the 30 s that it would have without a sidecar. */ -}}
terminationGracePeriodSeconds: {{ add 30 (include "lineage-gateway.stopSeconds" .) }}
{{- with .Values.imagePullSecrets }}
imagePullSecrets:
  {{- toYaml . | nindent 2 }}
{{- end }}
initContainers:
  {{- include "lineage-gateway.sidecar.initContainers" . | nindent 2 }}
volumes:
  {{- include "lineage-gateway.sidecar.volumes" . | nindent 2 }}
{{- end }}

{{/* No readiness probe: it would count toward the readiness of the driver's pod. */}}
{{- define "lineage-gateway.sidecar.initContainers" -}}
{{- if ne .Values.mode "sidecar" }}{{ fail "the sidecar templates need `mode: sidecar`" }}{{ end -}}
- {{ include "lineage-gateway.container" . | indent 2 | trim }}
  restartPolicy: Always
  startupProbe:
    {{- include "lineage-gateway.sidecar.probe" . | nindent 4 }}
    periodSeconds: 1
    failureThreshold: 120
  livenessProbe:
    {{- include "lineage-gateway.sidecar.probe" . | nindent 4 }}
    periodSeconds: 30
    failureThreshold: 4
  resources:
    {{- toYaml .Values.sidecar.resources | nindent 4 }}
  securityContext:
    {{- toYaml .Values.sidecar.securityContext | nindent 4 }}
{{- end }}

{{- define "lineage-gateway.sidecar.volumes" -}}
- name: lineage-gateway-data
  emptyDir:
    sizeLimit: {{ .Values.sidecar.volumeSizeLimit }}
{{ include "lineage-gateway.volumes" . }}
{{- end }}

{{- define "lineage-gateway.sidecar.url" -}}
http://127.0.0.1:{{ int (include "lineage-gateway.config" . | fromYaml).server.port }}
{{- end }}

{{/* httpGet goes to the pod's address, where a sidecar does not listen. -IS imports no package. */}}
{{- define "lineage-gateway.sidecar.probe" -}}
exec:
  command:
    - python3
    - -ISc
    - |
      import socket
      s = socket.create_connection(("127.0.0.1", {{ int (include "lineage-gateway.config" . | fromYaml).server.port }}), 4)
      s.sendall(b"GET /healthz HTTP/1.0\r\n\r\n")
      raise SystemExit(b" 200 " not in s.recv(4096)[:16])
timeoutSeconds: 5
{{- end }}
