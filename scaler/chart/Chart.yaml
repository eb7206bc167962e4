apiVersion: v2
name: slipway
description: A node autoscaler for k3s, k0s and RKE2 clusters
type: application
version: 0.1.0
appVersion: 0.1.0
keywords: [autoscaler, hetzner, k3s, k0s, rke2]
