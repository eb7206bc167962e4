apiVersion: slipway.dev/v1
kind: NodePool
metadata:
  name: workers
spec:
  limits:
    maxNodes: 10
    maxMonthlyCost: "150"
  node:
    # As the module reserves on its own agents.
    kubeReserved: {cpu: 50m, memory: 300Mi, ephemeral-storage: 1Gi}
    systemReserved: {cpu: 250m, memory: 300Mi}
    # With cni_plugin = "cilium":
    # startupTaints: [{key: node.cilium.io/agent-not-ready, value: "true", effect: NoExecute}]
  boot:
    agent:
      # The first control plane, or the private address of the control planes' load balancer.
      server: https://10.255.0.101:6443
      # The module's network plugins expect this name.
      privateInterface: eth1
      kubeletArgs:
        volume-plugin-dir: /var/lib/kubelet/volumeplugins
  hetzner:
    serverTypes: [cax21, cax31, cx33, cx43, "cpx*"]
    locations: [fsn1, nbg1, hel1]
    image: {selector: slipway.dev/image=node}
    network: prod
    firewalls: [prod]
    sshKeys: [prod]
    cloudController: external
