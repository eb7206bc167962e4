# Hetzner snapshots for amd64 and arm64. The token comes from HCLOUD_TOKEN.

variable "amd64_server_type" {
  type        = string
  default     = "cx23"
  description = "The builder's disk is the smallest that the snapshot will fit, so choose a type with 40 GB."
}

variable "amd64_location" {
  type    = string
  default = "nbg1"
}

variable "arm64_server_type" {
  type    = string
  default = "cax11"
}

variable "arm64_location" {
  type    = string
  default = "fsn1"
}

locals {
  repository = abspath("${path.root}/..")
}

source "hcloud" "amd64" {
  server_type     = var.amd64_server_type
  location        = var.amd64_location
  image           = "ubuntu-24.04" # never booted: the rescue system overwrites it
  rescue          = "linux64"
  ssh_username    = "root"
  snapshot_name   = "${local.name}-amd64"
  snapshot_labels = merge(local.labels, { "slipway.dev/arch" = "amd64" })
}

source "hcloud" "arm64" {
  server_type     = var.arm64_server_type
  location        = var.arm64_location
  image           = "ubuntu-24.04"
  rescue          = "linux64"
  ssh_username    = "root"
  snapshot_name   = "${local.name}-arm64"
  snapshot_labels = merge(local.labels, { "slipway.dev/arch" = "arm64" })
}

build {
  sources = ["source.hcloud.amd64", "source.hcloud.arm64"]

  # In the rescue system.

  provisioner "file" {
    source      = local.scripts
    destination = "/tmp"
  }

  provisioner "shell" {
    environment_vars  = concat(local.settings, ["ARCH=${source.name}", "DISK=/dev/sda"])
    inline            = ["bash /tmp/node/write-disk.sh", "reboot"]
    expect_disconnect = true
    skip_clean        = true
  }

  # In the new system.

  provisioner "shell" {
    pause_before = var.reboot_pause
    inline       = ["mkdir ${local.workspace}"]
  }

  provisioner "file" {
    sources = [
      "${local.scripts}/",
      "${local.agent_directory}/slipway-agent-${source.name}",
      "${local.agent_directory}/slipway-agent-${source.name}.sha256",
    ]
    destination = "${local.workspace}/"
  }

  provisioner "shell" {
    environment_vars  = local.settings
    inline            = ["bash ${local.workspace}/packages.sh", "reboot"]
    expect_disconnect = true
    skip_clean        = true
  }

  provisioner "shell" {
    pause_before     = var.reboot_pause
    environment_vars = concat(local.settings, ["ARCH=${source.name}"])
    remote_folder    = local.workspace
    scripts = compact([
      "${local.scripts}/grow-var.sh",
      "${local.scripts}/install.sh",
      "${local.scripts}/configure.sh",
      var.extra_script,
    ])
  }

  provisioner "shell" {
    inline            = ["reboot"]
    expect_disconnect = true
    skip_clean        = true
  }

  provisioner "shell" {
    pause_before     = var.reboot_pause
    environment_vars = concat(local.settings, ["PLATFORM=hetzner"])
    inline           = ["bash ${local.workspace}/seal.sh"]
  }
}
