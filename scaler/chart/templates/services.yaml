apiVersion: v1
kind: Service
metadata:
  name: {{ include "slipway.name" . }}-join
  namespace: {{ .Release.Namespace }}
  labels: {{- include "slipway.labels" . | nindent 4 }}
  {{- with .Values.join.service.annotations }}
  annotations: {{- toYaml . | nindent 4 }}
  {{- end }}
spec:
  type: {{ .Values.join.service.type }}
  selector: {{- include "slipway.selector" . | nindent 4 }}
  ports:
    - name: join
      port: 9443
      targetPort: join
      {{- if ne .Values.join.service.type "ClusterIP" }}
      nodePort: {{ .Values.join.service.nodePort }}
      {{- end }}
---
apiVersion: v1
kind: Service
metadata:
  name: {{ include "slipway.name" . }}-metrics
  namespace: {{ .Release.Namespace }}
  labels: {{- include "slipway.labels" . | nindent 4 }}
spec:
  selector: {{- include "slipway.selector" . | nindent 4 }}
  ports:
    - {name: metrics, port: 8085, targetPort: metrics}
