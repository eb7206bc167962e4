apiVersion: k0sctl.k0sproject.io/v1beta1
kind: Cluster
metadata:
  name: prod
spec:
  hosts:
    - role: controller
      ssh: {address: 192.0.2.10, user: root}
      privateAddress: 10.0.0.2
    - role: worker
      ssh: {address: 192.0.2.11, user: root}
      privateAddress: 10.0.0.3
      installFlags:
        - --labels=team=web
        - --kubelet-extra-args="--node-ip=10.0.0.3 --max-pods=100"
  k0s:
    version: v1.34.4+k0s.0
    config:
      apiVersion: k0s.k0sproject.io/v1beta1
      kind: ClusterConfig
      spec:
        network:
          # Hetzner's private networks carry an overlay, but not kube-router's plain routes.
          provider: calico
          calico:
            mtu: 1400
