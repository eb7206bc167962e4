# Hetzner snapshots for amd64 and arm64. The token comes from HCLOUD_TOKEN.

variable "amd64_server_type" {
  type        = string
  default     = "cpx12"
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

  # For openSUSE it never boots: the rescue system overwrites it.
  base_image = var.os == "debian" ? "debian-13" : "ubuntu-24.04"
  rescue     = local.is_suse ? "linux64" : ""
}

source "hcloud" "amd64" {
  server_type     = var.amd64_server_type
  location        = var.amd64_location
  image           = local.base_image
  rescue          = local.rescue
  ssh_username    = "root"
  snapshot_name   = "${local.name}-amd64"
  snapshot_labels = merge(local.labels, { "slipway.dev/arch" = "amd64" })
}

source "hcloud" "arm64" {
  server_type     = var.arm64_server_type
  location        = var.arm64_location
  image           = local.base_image
  rescue          = local.rescue
  ssh_username    = "root"
  snapshot_name   = "${local.name}-arm64"
  snapshot_labels = merge(local.labels, { "slipway.dev/arch" = "arm64" })
}

build {
  sources = ["source.hcloud.amd64", "source.hcloud.arm64"]

  # In the rescue system, or in the cloud's own image.

  provisioner "file" {
    source      = local.scripts
    destination = "/tmp"
  }

  provisioner "shell" {
    environment_vars  = concat(local.settings, ["ARCH=${source.name}", "DISK=/dev/sda"])
    inline            = [local.is_suse ? "bash /tmp/node/write-disk.sh\nreboot" : local.await_cloud_init]
    expect_disconnect = true
    skip_clean        = true
  }

  # In the new system.

  provisioner "shell" {
    pause_before = var.reboot_pause
    inline       = ["mkdir ${local.workspace}"]
  }

  provisioner "file" {
    sources = concat([
      "${local.scripts}/",
      "${local.agent_directory}/slipway-agent-${source.name}",
      "${local.agent_directory}/slipway-agent-${source.name}.sha256",
    ], var.selinux_modules)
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
    scripts          = local.install_steps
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
