{{/* The pod template of the StatefulSet and of the Deployment. */}}
{{- define "lineage-gateway.pod" -}}
{{- $config := include "lineage-gateway.config" . | fromYaml -}}
metadata:
  {{- /* No chart version here, or every chart upgrade would replace the pods. */}}
  labels:
    {{- merge (include "lineage-gateway.selector" . | fromYaml) .Values.podLabels | toYaml | nindent 4 }}
    {{- if eq .Values.mode "postgres" }}
    {{- /* Tells these pods from the ones that must have stopped before a migration. */}}
    lineage-gateway/buffer: postgres
    {{- end }}
  annotations:
    checksum/restart-settings: {{ include "lineage-gateway.restartChecksum" . | quote }}
    {{- with .Values.podAnnotations }}
    {{- toYaml . | nindent 4 }}
    {{- end }}
spec:
  automountServiceAccountToken: {{ .Values.automountServiceAccountToken | default false }}
  enableServiceLinks: false
  terminationGracePeriodSeconds: {{ add .Values.preStopSeconds (include "lineage-gateway.stopSeconds" .) }}
  securityContext:
    {{- toYaml .Values.podSecurityContext | nindent 4 }}
  {{- range $key, $value := pick .Values "serviceAccountName" "priorityClassName" "imagePullSecrets" "nodeSelector" "tolerations" "affinity" "topologySpreadConstraints" }}
  {{- if $value }}
  {{- dict $key $value | toYaml | nindent 2 }}
  {{- end }}
  {{- end }}
  {{- if not .Values.affinity }}
  affinity:
    podAntiAffinity:
      preferredDuringSchedulingIgnoredDuringExecution:
        - weight: 100
          podAffinityTerm:
            topologyKey: kubernetes.io/hostname
            labelSelector:
              matchLabels:
                {{- include "lineage-gateway.selector" . | nindent 16 }}
  {{- end }}
  containers:
    - {{ include "lineage-gateway.container" . | indent 6 | trim }}
      ports:
        - name: ingest
          containerPort: {{ int $config.server.port }}
        - name: admin
          containerPort: {{ int $config.admin.port }}
      {{- /* On the admin port, which never asks for a client certificate. /healthz does not ask
      the buffer, so a pod whose database is away is unready, but is not restarted. */}}
      startupProbe:
        httpGet: {path: /healthz, port: admin}
        periodSeconds: 2
        failureThreshold: 150
      readinessProbe:
        httpGet: {path: /readyz, port: admin}
        periodSeconds: 5
        timeoutSeconds: 4
        failureThreshold: 2
      livenessProbe:
        httpGet: {path: /healthz, port: admin}
        periodSeconds: 15
        timeoutSeconds: 10
        failureThreshold: 4
      lifecycle:
        preStop:
          exec:
            command: [sleep, {{ int .Values.preStopSeconds | quote }}]
      resources:
        {{- toYaml .Values.resources | nindent 8 }}
      securityContext:
        {{- toYaml .Values.securityContext | nindent 8 }}
  volumes:
    {{- if eq .Values.mode "postgres" }}
    {{- /* For the leader's copy of the learned names. */}}
    - name: lineage-gateway-data
      emptyDir: {}
    {{- end }}
    {{- include "lineage-gateway.volumes" . | nindent 4 }}
{{- end }}
