# Stage 1, for openSUSE only: a Debian helper writes the operating system to a blank volume, which becomes a base AMI.

variable "region" {
  type = string
}

variable "subnet_id" {
  type        = string
  default     = ""
  description = "A public subnet for the builders. The default is one in the default VPC."
}

variable "amd64_instance_type" {
  type    = string
  default = "t3.medium"
}

variable "arm64_instance_type" {
  type    = string
  default = "t4g.medium"
}

variable "volume_size" {
  type        = number
  default     = 40
  description = "In GiB: the smallest root volume that a node can have."
}

locals {
  repository = abspath("${path.root}/../..")

  architectures = {
    amd64 = { ec2 = "x86_64", instance_type = var.amd64_instance_type }
    arm64 = { ec2 = "arm64", instance_type = var.arm64_instance_type }
  }
}

source "amazon-ebssurrogate" "base" {
  region                      = var.region
  subnet_id                   = var.subnet_id
  associate_public_ip_address = true
  ssh_username                = "admin"
  ami_virtualization_type     = "hvm"
  ena_support                 = true

  # Each build replaces the base AMI of the one before it.
  force_deregister      = true
  force_delete_snapshot = true

  launch_block_device_mappings {
    device_name           = "/dev/xvdf"
    volume_size           = var.volume_size
    volume_type           = "gp3"
    iops                  = 3000
    throughput            = 125
    delete_on_termination = true
  }

  ami_root_device {
    source_device_name    = "/dev/xvdf"
    device_name           = "/dev/xvda"
    volume_size           = var.volume_size
    volume_type           = "gp3"
    delete_on_termination = true
  }
}

build {
  name = "base"

  dynamic "source" {
    for_each = local.architectures
    labels   = ["amazon-ebssurrogate.base"]

    content {
      name             = source.key
      instance_type    = source.value.instance_type
      ami_name         = "slipway-base-${var.os}-${source.key}"
      ami_architecture = source.value.ec2

      source_ami_filter {
        owners      = ["136693071363"] # Debian
        filters     = { name = "debian-12-${source.key}-*" }
        most_recent = true
      }
    }
  }

  provisioner "file" {
    source      = local.scripts
    destination = "/tmp"
  }

  provisioner "shell" {
    environment_vars = concat(local.settings, ["ARCH=${source.name}", "DISK=blank"])
    execute_command  = "sudo env {{ .Vars }} sh -e {{ .Path }}"
    inline           = ["bash /tmp/node/write-disk.sh"]
  }
}
