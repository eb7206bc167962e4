{{- define "slipway.monitoringMetadata" -}}
name: {{ include "slipway.name" .root }}
namespace: {{ .root.Release.Namespace }}
labels:
  {{- include "slipway.labels" .root | nindent 2 }}
  {{- with .labels }}
  {{- toYaml . | nindent 2 }}
  {{- end }}
{{- end -}}

{{- if .Values.serviceMonitor.enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata: {{- include "slipway.monitoringMetadata" (dict "root" . "labels" .Values.serviceMonitor.labels) | nindent 2 }}
spec:
  selector:
    matchLabels: {{- include "slipway.selector" . | nindent 6 }}
  endpoints:
    - port: metrics
{{- end }}
{{- if .Values.alerts.enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata: {{- include "slipway.monitoringMetadata" (dict "root" . "labels" .Values.alerts.labels) | nindent 2 }}
spec: {{- .Files.Get "files/alerts.yaml" | trim | nindent 2 }}
{{- end }}
{{- if .Values.dashboard.enabled }}
---
apiVersion: v1
kind: ConfigMap
metadata: {{- include "slipway.monitoringMetadata" (dict "root" . "labels" .Values.dashboard.labels) | nindent 2 }}
data:
  slipway.json: | {{- .Files.Get "files/dashboard.json" | trim | nindent 4 }}
{{- end }}
