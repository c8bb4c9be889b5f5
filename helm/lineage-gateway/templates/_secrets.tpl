{{/* Values end up in ConfigMaps and pod specs, so they may name secrets but not hold them. */}}
{{- define "lineage-gateway.checkSecrets" -}}
{{- $shared := dict "root" . "keys" (.Files.Get "files/secret-keys.yaml" | fromYaml) -}}
{{- include "lineage-gateway.checkEntry" (dict "shared" $shared "path" "config" "parent" "" "key" "" "value" .Values.config) -}}
{{- include "lineage-gateway.checkEntry" (dict "shared" $shared "path" "sidecar.forwardUrl" "parent" "" "key" "url" "value" .Values.sidecar.forwardUrl) -}}
{{- include "lineage-gateway.checkEntry" (dict "shared" $shared "path" "migrate.kafka" "parent" "" "key" "buffer" "value" (.Values.migrate | default dict).kafka) -}}
{{- range .Values.env -}}
  {{- $name := lower .name -}}
  {{- /* Kubernetes fills in $(NAME) from an earlier variable, which is checked in its turn. */ -}}
  {{- $value := regexReplaceAll `\$\((\w+)\)` (.value | default "" | toString) "$${${1}}" -}}
  {{- $entry := dict "shared" $shared "path" (print "env." .name) "parent" "" "key" "" "value" $value -}}
  {{- if and (hasPrefix "lineage_gateway_" $name) (or (contains "__" $name) (regexMatch `^\s*\{` $value)) -}}
    {{- /* An override of the config: judged as the key that it sets. */ -}}
    {{- $steps := trimPrefix "lineage_gateway_" $name | print "__" | splitList "__" | reverse -}}
    {{- $_ := set $entry "key" (index $steps 0) -}}
    {{- $isNamed := has (rest $steps | rest | first) $shared.keys.named -}}
    {{- $_ := set $entry "parent" (ternary "" (index $steps 1) $isNamed) -}}
    {{- with regexMatch `^\s*[\[{]` $value | ternary $value "" | print "parsed: " | fromYaml -}}
      {{- if and .parsed (ne $entry.key "service_account_key") }}{{ $_ := set $entry "value" .parsed }}{{ end -}}
    {{- end -}}
  {{- else if regexMatch `(token|password|secret|(api|secret|secret_access|private)_key)$` $name -}}
    {{- $_ := set $entry "key" "token" -}}
  {{- else if hasSuffix "_proxy" $name -}}
    {{- $_ := set $entry "key" "proxy" -}}
  {{- end -}}
  {{- include "lineage-gateway.checkEntry" $entry -}}
{{- end -}}
{{- end }}

{{/* Takes a dict: shared, path, value, the key that has the value, and that key's parent. */}}
{{- define "lineage-gateway.checkEntry" -}}
{{- if kindIs "map" .value -}}
  {{- $parent := ternary "" .key (has .parent .shared.keys.named) -}}
  {{- range $key, $value := .value -}}
    {{- include "lineage-gateway.checkEntry" (dict "shared" $.shared "path" (printf "%s.%s" $.path $key) "parent" $parent "key" $key "value" $value) -}}
  {{- end -}}
{{- else if kindIs "slice" .value -}}
  {{- range $index, $value := .value -}}
    {{- include "lineage-gateway.checkEntry" (dict "shared" $.shared "path" (printf "%s[%d]" $.path $index) "parent" $.parent "key" $.key "value" $value) -}}
  {{- end -}}
{{- else if .value -}}
  {{- $text := include "lineage-gateway.inClear" (dict "root" .shared.root "text" (toString .value)) -}}
  {{- if include "lineage-gateway.isSecret" (dict "keys" .shared.keys "parent" .parent "key" .key "text" $text) -}}
    {{- $cure := "take it out, or write ${VAR} in its place and give VAR a valueFrom under `env`" -}}
    {{- if hasPrefix "env." .path -}}
      {{- fail (printf "%s would put a secret in the pod's spec: give it a valueFrom with a secretKeyRef" .path) -}}
    {{- else if hasSuffix "_file" .key -}}
      {{- $cure = "list a Secret under `secrets`, and give the path /etc/secrets/NAME/KEY" -}}
    {{- else if or (has .key .shared.keys.secret) (has .parent .shared.keys.secret) (has (print .parent "." .key) .shared.keys.secretIn) -}}
      {{- $cure = printf "list a Secret under `secrets`, and set %s_file to /etc/secrets/NAME/KEY" .path -}}
    {{- end -}}
    {{- $where := ternary "a ConfigMap, or take one in clear from `env`" "a ConfigMap" (contains "${" (toString .value)) -}}
    {{- fail (printf "%s would put a secret in %s: %s" .path $where $cure) -}}
  {{- end -}}
  {{- if and (not (hasPrefix "env." .path)) (hasSuffix "_file" .key) -}}
    {{- include "lineage-gateway.checkMounted" (dict "root" .shared.root "path" .path "file" $text) -}}
  {{- end -}}
{{- end -}}
{{- end }}

{{/* A value as anyone who may read the pod can work it out, with * for each hidden variable. */}}
{{- define "lineage-gateway.inClear" -}}
{{- /* $$ is a plain $, which starts no variable. */ -}}
{{- $text := replace "$$" "%24" .text -}}
{{- range .root.Values.env -}}
  {{- if .value -}}
    {{- $value := regexReplaceAll `\$\(\w+\)` (toString .value) "*" -}}
    {{- $text = regexReplaceAllLiteral (printf `\$\{%s(:-)?\}` (regexQuoteMeta .name)) $text $value -}}
  {{- end -}}
{{- end -}}
{{- regexReplaceAll `\$\{\w+(?::-([^}]*))?\}` $text "*${1}" -}}
{{- end }}

{{/* Takes a dict: keys, parent, key and text. Gives `true` or nothing. */}}
{{- define "lineage-gateway.isSecret" -}}
{{- $name := `auth(?:oriz|entic|\b|_)|keys?(?:\b|_)|token|secret|passw|pass\b|passphrase|pwd|cookie|credential|signature|session|jwt|bearer|assertion|hmac` -}}
{{- /* A password in any URL. With * or brackets it is a glob or a pattern. */ -}}
{{- $found := regexMatch `://[^/@:\s]*:[^/@\s*()\[\]]+@` (replace ":REDACTED@" "@" .text) -}}
{{- if hasSuffix "_file" .key -}}
  {{- $found = or $found (contains "PRIVATE KEY" .text) -}}
{{- else if has .parent .keys.secret -}}
  {{- /* Any header may be given as a file, but most hold no secret. "Bearer *" and "id=*" hide theirs. */ -}}
  {{- $rest := regexReplaceAll `^[A-Za-z-]+ |[\w-]+[=:]"?\*|[*:;, "]` .text "" -}}
  {{- $isCredential := regexMatch `(?i)^(bearer|basic|token) |eyJ[\w-]+\.eyJ` .text -}}
  {{- $found = or $found (and $rest (or $isCredential (regexMatch (print "(?i)" $name) .key))) -}}
{{- else if has (print .parent "." .key) .keys.secretIn -}}
  {{- $found = trimAll "*" .text -}}
{{- else if regexMatch `^(proxy|endpoint|bootstrap_servers|(\w+_)?url)$` .key -}}
  {{- /* Whatever stands before the @ is a password or a token, unless it is * or "user:*". */ -}}
  {{- $found = and (contains "@" .text) (not (regexMatch `^(\w+://)?([^:]*:)?\**@[^@]*$` .text)) -}}
  {{- $found = or $found (regexMatch (printf `(?i)[?&]([\w-]*(%s)[\w-]*|code|sig)=\**[^&*]` $name) .text) -}}
{{- else if and (has .key .keys.secret) (not (has .parent .keys.named)) -}}
  {{- $found = trimAll "*" .text -}}
{{- end -}}
{{- if $found }}true{{ end -}}
{{- end }}

{{- define "lineage-gateway.checkMounted" -}}
{{- if hasPrefix "/var/run/secrets/kubernetes.io/serviceaccount/" .file -}}
  {{- with .root.Values -}}
    {{- if not (or .automountServiceAccountToken (eq .mode "sidecar") (contains "/run/secrets" (toJson .extraVolumeMounts))) -}}
      {{- fail (printf "%s is a file of the pod's service account: set automountServiceAccountToken: true" $.path) -}}
    {{- end -}}
  {{- end -}}
{{- end -}}
{{- if hasPrefix "/etc/secrets/" .file -}}
  {{- $name := index (splitList "/" .file) 3 -}}
  {{- if not (has $name (include "lineage-gateway.secrets" .root | fromJsonArray)) -}}
    {{- fail (printf "%s is in the Secret %s, which is not listed under `secrets`" .path $name) -}}
  {{- end -}}
{{- end -}}
{{- end }}
