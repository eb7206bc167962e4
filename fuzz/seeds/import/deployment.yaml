kind: Deployment
metadata: {name: autoscaler}
spec:
  selector: {}
  template:
    spec:
      containers:
        - name: autoscaler
          args: ['--nodes=0:$(MOST):cx33:fsn1:web']
          env:
            - {name: MOST, value: 4}
            - {name: HCLOUD_CLUSTER_CONFIG_FILE, value: /config/all}
          volumeMounts: [{name: config, mountPath: /config}]
      volumes: [{name: config, configMap: {name: config}}]
---
kind: ConfigMap
metadata: {name: config}
data:
  all: |
    imagesForArch: {amd64: 7}
    nodeConfigs:
      web:
        cloudInit: |
          #cloud-config
          write_files:
            - path: /etc/rancher/k3s/config.yaml
              content: '{server: "https://control.invalid:6443", node-label: [a=b]}'
          runcmd:
            - K3S_URL=https://control.invalid:6443 sh install.sh agent --kubelet-arg=max-pods=50 --node-taint a=b:NoSchedule
