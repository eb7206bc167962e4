{{- range $name, $spec := .Values.pools }}
---
apiVersion: slipway.dev/v1
kind: NodePool
metadata:
  name: {{ $name }}
  labels: {{- include "slipway.labels" $ | nindent 4 }}
  annotations:
    # Deleting a NodePool deletes its servers, which an uninstall must not.
    helm.sh/resource-policy: keep
spec: {{- toYaml (merge (dict "scaler" $.Values.lease) $spec) | nindent 2 }}
{{- end }}
