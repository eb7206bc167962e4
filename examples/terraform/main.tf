terraform {
  required_providers {
    helm       = { source = "hashicorp/helm", version = "~> 3.0" }
    kubernetes = { source = "hashicorp/kubernetes", version = ">= 2.30" }
  }
}

variable "kubeconfig" {
  type    = string
  default = "~/.kube/config"
}

variable "hcloud_token" {
  description = "A read-write token for the cluster's Hetzner project"
  type        = string
  sensitive   = true
}

variable "image" {
  description = "Where the scaler's image was pushed, without its tag"
  type        = string
}

variable "network" {
  description = "The name or ID of the cluster's private network"
  type        = string
}

variable "api_server" {
  description = "The URL that workers join"
  type        = string
}

provider "kubernetes" {
  config_path = var.kubeconfig
}

provider "helm" {
  kubernetes = { config_path = var.kubeconfig }
}

locals {
  values = file("${path.module}/values.yaml")
  pool_additions = {
    for name in keys(yamldecode(local.values).pools) : name => {
      boot    = { agent = { server = var.api_server } }
      hetzner = { network = var.network }
    }
  }
}

resource "kubernetes_secret_v1" "token" {
  metadata {
    name      = "slipway-hetzner"
    namespace = "kube-system"
  }
  data = { token = var.hcloud_token }
}

resource "helm_release" "slipway" {
  name      = "slipway"
  namespace = "kube-system"
  chart     = "${path.module}/../../scaler/chart"
  values = [local.values, yamlencode({
    image   = { repository = var.image }
    hetzner = { tokenSecret = { name = kubernetes_secret_v1.token.metadata[0].name } }
    pools   = local.pool_additions
  })]
}

data "kubernetes_namespace_v1" "system" {
  metadata {
    name = "kube-system"
  }
}

output "cluster_id" {
  description = "For `slipway purge --cluster-id`, once the cluster is gone"
  value       = data.kubernetes_namespace_v1.system.metadata[0].uid
}
