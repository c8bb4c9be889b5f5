{{/*
An upgrade must not take a buffer out of use until `migrate` in the values says what becomes of it.
With --reuse-values, the values are those of the older chart, which have no `migrate` at all.
*/}}
{{- define "lineage-gateway.checkOldBuffers" -}}
{{- $migrate := .Values.migrate | default dict -}}
{{- $leftBehind := $migrate.leaveBehind | default list -}}
{{- $name := include "lineage-gateway.fullname" . -}}
{{- $installed := lookup "v1" "ConfigMap" .Release.Namespace $name | dig "data" "gateway.yaml" "" | fromYaml -}}
{{- $installedType := dig "buffer" "type" "" $installed -}}

{{- $buffer := .Values.config.buffer | default dict -}}
{{- if or (has "kafka" (list .Values.mode $buffer.type)) $buffer.bootstrap_servers -}}
  {{- fail (print "The Kafka buffer no longer serves.\n\n" (include "lineage-gateway.steps.fromKafka" .)) -}}
{{- end -}}
{{- if and (eq $installedType "kafka") (not $migrate.kafka) (not (has "kafka" $leftBehind)) -}}
  {{- fail (print "This upgrade would strand the events in the release's Kafka buffer.\n\n" (include "lineage-gateway.steps.fromKafka" .)) -}}
{{- end -}}
{{- if and (eq $installedType "postgres") (ne .Values.mode "postgres") (not (has "postgres" $leftBehind)) -}}
  {{- fail "This upgrade would strand the events in the release's PostgreSQL buffer. Keep `mode: postgres`. Or wait until `lineage-gateway status` shows nothing pending and no dead letters, and set `migrate: {leaveBehind: [postgres]}`." -}}
{{- end -}}
{{- if and (or $migrate.claims $migrate.kafka) (ne .Values.mode "postgres") -}}
  {{- fail "migrate.claims and migrate.kafka need `mode: postgres`" -}}
{{- end -}}

{{- /* Whoever installs only sidecars need not be allowed to list claims. */ -}}
{{- $wasService := ne (dig "server" "host" "127.0.0.1" $installed) "127.0.0.1" -}}
{{- if or (ne .Values.mode "sidecar") $wasService -}}
  {{- include "lineage-gateway.checkClaims" . -}}
{{- end -}}
{{- end }}

{{/* Claims outlive their replica, their StatefulSet and their release, so only they tell what is left. */}}
{{- define "lineage-gateway.checkClaims" -}}
{{- $migrate := .Values.migrate | default dict -}}
{{- $shared := eq .Values.mode "shared" -}}
{{- $prefix := printf "lineage-gateway-data-%s-" (include "lineage-gateway.fullname" .) -}}
{{- $selector := include "lineage-gateway.selector" . | fromYaml -}}
{{- /* Even an empty list has its `kind`. Where Helm cannot see the cluster, there is nothing. */ -}}
{{- $listed := lookup "v1" "PersistentVolumeClaim" .Release.Namespace "" -}}
{{- $all := list -}}
{{- $ours := list -}}
{{- range $listed.items -}}
  {{- $all = append $all .metadata.name -}}
  {{- /* The labels find the claims of an earlier fullnameOverride. */ -}}
  {{- $labels := pick (.metadata.labels | default dict) "app.kubernetes.io/name" "app.kubernetes.io/instance" -}}
  {{- $hasLabels := and (deepEqual $labels $selector) (hasPrefix "lineage-gateway-data-" .metadata.name) -}}
  {{- if or $hasLabels (regexMatch (printf "^%s[0-9]+$" $prefix) .metadata.name) -}}
    {{- $ours = append $ours .metadata.name -}}
  {{- end -}}
{{- end -}}
{{- $stranded := ternary (without $ours (print $prefix 0)) $ours $shared -}}
{{- range concat ($migrate.claims | default list) ($migrate.leaveBehind | default list) -}}
  {{- $stranded = without $stranded . -}}
{{- end -}}

{{- $replicas := include "lineage-gateway.replicas" . | int -}}
{{- $problem := "" -}}
{{- if and $shared (gt $replicas 1) -}}
  {{- $problem = "`mode: shared` has one replica, since replicas with a buffer each deliver out of order.\nFor a new install, set `replicas: 1`, or use `mode: postgres` for more." -}}
{{- else if $stranded -}}
  {{- $problem = printf "This would strand the events on %s." (join ", " $stranded) -}}
{{- else if and $shared .Release.IsUpgrade (include "lineage-gateway.mayHideReplicas" .) -}}
  {{- $problem = "`mode: shared` has one replica, where chart 0.1.0 had two. Helm cannot see the cluster here, and\nso cannot tell whether a volume would be stranded. If the release already has one\nreplica, set `replicas: 1`." -}}
{{- end -}}
{{- if $problem -}}
  {{- if not $ours -}}
    {{- range until (max $replicas 2 | int) }}{{ $ours = append $ours (print $prefix .) }}{{ end -}}
  {{- end -}}
  {{- fail (print $problem "\n\n" (include "lineage-gateway.steps.fromVolumes" (dict "root" . "claims" $ours "kept" (print $prefix 0)))) -}}
{{- end -}}
{{- range $migrate.claims -}}
  {{- if and $listed (not (has . $all)) -}}
    {{- fail (printf "migrate.claims: there is no claim %s. If the migration has finished, take `migrate` out of your values" .) -}}
  {{- end -}}
{{- end -}}
{{- end }}

{{/* These values gave two replicas in chart 0.1.0, and Helm cannot see whether they are running. */}}
{{- define "lineage-gateway.mayHideReplicas" -}}
{{- if and (kindIs "invalid" .Values.replicas) (not (lookup "v1" "PersistentVolumeClaim" .Release.Namespace "")) }}true{{ end -}}
{{- end }}

{{- define "lineage-gateway.migrates" -}}
{{- with .Values.migrate }}{{ if or .claims .kafka }}true{{ end }}{{ end -}}
{{- end }}

{{/* Takes a dict: root, claims, and the claim that one replica keeps. */}}
{{- define "lineage-gateway.steps.fromVolumes" -}}
{{- $name := include "lineage-gateway.fullname" .root -}}
{{- $kubectl := printf "kubectl --namespace %s" .root.Release.Namespace -}}
To migrate a release's volumes to PostgreSQL, which serves any number of replicas:

  1. Put the database's URL in a Secret, and upgrade with these added to your values:

       mode: postgres
       secrets: [lineage-gateway-database]   # beside those that you have
       config:
         buffer: {url_file: /etc/secrets/lineage-gateway-database/url}
       migrate:
         claims: [{{ join ", " .claims }}]

  2. The new pods accept events and hold them. Once the old ones have stopped, run
     `lineage-gateway migrate` on the volumes:

{{ include "lineage-gateway.steps.runMigration" .root | indent 7 }}
{{ with without .claims .kept }}
Or drain all replicas but the first, and stay with `mode: shared`:

  1. For each of the others, wait until this shows nothing pending and no dead letters:

       {{ $kubectl }} exec {{ $name }}-1 -- lineage-gateway status

  2. Stop them. The last line that each logs must show nothing pending; if not, scale up again.

       {{ $kubectl }} logs --follow --tail=1 {{ $name }}-1 &
       {{ $kubectl }} scale statefulset {{ $name }} --replicas=1

  3. Upgrade with these added to your values:

       replicas: 1
       migrate:
         leaveBehind: [{{ join ", " . }}]
{{ else }}
Or, if the volume holds nothing that you still want, name it in migrate.leaveBehind.
{{ end }}
docs/moving-a-buffer.md has more.
{{- end }}

{{- define "lineage-gateway.steps.fromKafka" -}}
To migrate it to PostgreSQL:

  1. Put the database's URL in a Secret. In your values, move what you have under config.buffer to
     migrate.kafka, and upgrade with these, and without --reuse-values:

       mode: postgres
       secrets: [lineage-gateway-database]   # beside those that you have
       config:
         buffer: {url_file: /etc/secrets/lineage-gateway-database/url}
       migrate:
         kafka: {bootstrap_servers: [...]}   # your old config.buffer

  2. The new pods accept events and hold them. Once the old ones have stopped, run
     `lineage-gateway migrate --from OLD.yaml --config NEW.yaml`, as this Job does:

{{ include "lineage-gateway.steps.runMigration" . | indent 7 }}

If the topics hold nothing that you still want, choose another mode and set
`migrate: {leaveBehind: [kafka]}`. docs/moving-a-buffer.md has more.
{{- end }}

{{- define "lineage-gateway.steps.runMigration" -}}
{{- $job := include "lineage-gateway.migrationName" . -}}
{{- $kubectl := printf "kubectl --namespace %s" .Release.Namespace -}}
{{ $kubectl }} wait pod --for=delete --timeout=10m \
  --selector 'app.kubernetes.io/name=lineage-gateway,app.kubernetes.io/instance={{ .Release.Name }},!lineage-gateway/buffer' &&
{{ $kubectl }} create job {{ $job }} --from=cronjob/{{ $job }}
{{ $kubectl }} logs --follow job/{{ $job }}   # once its pod has started
{{- end }}
