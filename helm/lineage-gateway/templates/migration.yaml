{{- if include "lineage-gateway.migrates" . -}}
{{- $container := include "lineage-gateway.container" . | fromYaml -}}
{{- $args := list "migrate" "--config" "/etc/lineage-gateway/gateway.yaml" -}}
{{- $mounts := $container.volumeMounts -}}
{{- $volumes := append (include "lineage-gateway.volumes" . | fromYamlArray) (dict "name" "lineage-gateway-data" "emptyDir" dict) -}}
{{- if .Values.migrate.kafka -}}
  {{- $args = concat $args (list "--from" "/etc/lineage-gateway/kafka.yaml") -}}
{{- end -}}
{{- range $index, $claim := .Values.migrate.claims | default list | uniq -}}
  {{- $volume := printf "lineage-gateway-old-%d" $index -}}
  {{- $args = concat $args (list "--from-buffer" (printf "/mnt/%s/%s" $claim ($.Values.migrate.path | default "data"))) -}}
  {{- $mounts = append $mounts (dict "name" $volume "mountPath" (print "/mnt/" $claim) "readOnly" true) -}}
  {{- $volumes = append $volumes (dict "name" $volume "persistentVolumeClaim" (dict "claimName" $claim)) -}}
{{- end -}}
{{- /*
Never runs by itself: it is the template of a Job, which the user starts once the old pods have
stopped. Unlike a Job, it can be changed by an upgrade and run again.
*/ -}}
apiVersion: batch/v1
kind: CronJob
{{ include "lineage-gateway.metadata" (dict "root" . "name" (include "lineage-gateway.migrationName" .)) }}
spec:
  suspend: true
  schedule: "@yearly"
  jobTemplate:
    spec:
      backoffLimit: 3
      template:
        metadata:
          {{- /* Not the replicas' labels, or the Services and the disruption budget would count it. */}}
          labels:
            {{- merge (dict "app.kubernetes.io/name" "lineage-gateway-migrate" "app.kubernetes.io/instance" .Release.Name) .Values.podLabels | toYaml | nindent 12 }}
          annotations:
            {{- toYaml (.Values.podAnnotations | default dict) | nindent 12 }}
        spec:
          restartPolicy: Never
          automountServiceAccountToken: {{ .Values.automountServiceAccountToken | default false }}
          enableServiceLinks: false
          securityContext:
            {{- toYaml .Values.podSecurityContext | nindent 12 }}
          {{- range $key, $value := pick .Values "serviceAccountName" "priorityClassName" "imagePullSecrets" "nodeSelector" "tolerations" }}
          {{- if $value }}
          {{- dict $key $value | toYaml | nindent 10 }}
          {{- end }}
          {{- end }}
          containers:
            {{- $own := dict "args" $args "volumeMounts" $mounts -}}
            {{- list (merge $own (pick .Values "resources" "securityContext") $container) | toYaml | nindent 12 }}
          volumes:
            {{- toYaml $volumes | nindent 12 }}
{{- end }}
