# A real k0s controller for the lab, which has one container image and no network plugin to pull.
apiVersion: k0s.k0sproject.io/v1beta1
kind: ClusterConfig
metadata: {name: k0s}
spec:
  api: {address: 10.0.0.2, port: 7443}
  network:
    provider: custom
    kubeProxy: {disabled: true}
  images:
    pause: {image: lab.test/busybox, version: "1"}
  telemetry: {enabled: false}
