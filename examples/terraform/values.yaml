# The pools. main.tf adds each one's network and join address.
pools:
  workers:
    limits: {maxNodes: 10, maxMonthlyCost: "150"}
    hetzner:
      serverTypes: [cax21, cx33, "cpx*"]
      locations: [fsn1, nbg1]
      image: {selector: slipway.dev/image=node}
  batch:
    limits: {maxNodes: 4}
    node:
      labels: {workload: batch}
      taints: [{key: workload, value: batch, effect: NoSchedule}]
    hetzner:
      serverTypes: ["ccx*"]
      locations: [fsn1]
      image: {selector: slipway.dev/image=node}
