{{- with include "lineage-gateway.adminSecret" . -}}
{{- $installed := lookup "v1" "Secret" $.Release.Namespace . -}}
apiVersion: v1
kind: Secret
{{ include "lineage-gateway.metadata" (dict "root" $ "suffix" "-admin-token") }}
data:
  token: {{ dig "data" "token" "" $installed | default (randAlphaNum 48 | b64enc) | quote }}
{{- end }}
