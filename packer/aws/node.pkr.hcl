# Stage 2: boots the base AMI and runs the same steps as on Hetzner.

source "amazon-ebs" "node" {
  region                      = var.region
  subnet_id                   = var.subnet_id
  associate_public_ip_address = true
  ssh_username                = "root"
  user_data                   = "#cloud-config\ndisable_root: false\n"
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
        owners  = ["self"]
        filters = { name = "slipway-base-${var.os}-${source.key}" }
      }
    }
  }

  provisioner "shell" {
    inline = ["mkdir ${local.workspace}"]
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
    environment_vars = concat(local.settings, ["PLATFORM=aws"])
    inline           = ["bash ${local.workspace}/seal.sh"]
  }
}
