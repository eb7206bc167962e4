# Stage 2: boots the base AMI, or Debian's or Canonical's own, and runs the same steps as on Hetzner.

locals {
  own_base = { owner = "self", name = "slipway-base-${var.os}-ARCH", root = "/dev/xvda" }

  base = lookup({
    debian = { owner = "136693071363", name = "debian-13-ARCH-*", root = "/dev/xvda" }
    ubuntu = { owner = "099720109477", name = "ubuntu/images/hvm-ssd-gp3/ubuntu-noble-24.04-ARCH-server-*", root = "/dev/sda1" }
  }, var.os, local.own_base)
}

source "amazon-ebs" "node" {
  region                      = var.region
  subnet_id                   = var.subnet_id
  associate_public_ip_address = true
  ssh_username                = "root"
  user_data                   = "#cloud-config\ndisable_root: false\n"

  launch_block_device_mappings {
    device_name           = local.base.root
    volume_size           = var.volume_size
    volume_type           = "gp3"
    iops                  = 3000
    throughput            = 125
    delete_on_termination = true
  }
}

build {
  name = "node"

  dynamic "source" {
    for_each = local.architectures
    labels   = ["amazon-ebs.node"]

    content {
      name          = source.key
      instance_type = source.value.instance_type
      ami_name      = "${local.name}-${source.key}"
      tags          = merge(local.labels, { "slipway.dev/arch" = source.key })

      source_ami_filter {
        owners      = [local.base.owner]
        filters     = { name = replace(local.base.name, "ARCH", source.key) }
        most_recent = true
      }
    }
  }

  provisioner "shell" {
    inline = compact([local.is_suse ? "" : local.await_cloud_init, "mkdir ${local.workspace}"])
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
    environment_vars = concat(local.settings, ["PLATFORM=aws"])
    inline           = ["bash ${local.workspace}/seal.sh"]
  }
}
