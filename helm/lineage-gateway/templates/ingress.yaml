{{- with .Values.ingress -}}
{{- if .enabled -}}
{{- /* Both nginx controllers refuse bodies over 1 MB unless told otherwise. */ -}}
{{- $bytes := include "lineage-gateway.maxBodyBytes" $ -}}
{{- $limits := dict "nginx.ingress.kubernetes.io/proxy-body-size" $bytes "nginx.org/client-max-body-size" $bytes -}}
apiVersion: networking.k8s.io/v1
kind: Ingress
{{ include "lineage-gateway.metadata" (dict "root" $ "annotations" (merge dict (.annotations | default dict) $limits)) }}
spec:
  {{- with .className }}
  ingressClassName: {{ quote . }}
  {{- end }}
  {{- if .tlsSecretName }}
  tls:
    - hosts: [{{ quote .host }}]
      secretName: {{ quote .tlsSecretName }}
  {{- end }}
  rules:
    - host: {{ quote .host }}
      http:
        paths:
          - path: /
            pathType: Prefix
            backend:
              service:
                name: {{ include "lineage-gateway.fullname" $ | quote }}
                port: {name: ingest}
{{- end }}
{{- end }}
