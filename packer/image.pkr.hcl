# What goes into a node image, on any cloud.

variable "distribution_version" {
  type        = string
  description = "The release tag of k3s, k0s or RKE2 that the control plane runs. Its suffix chooses the distribution."

  validation {
    condition     = regex_replace(var.distribution_version, "^v1[.][0-9]+[.][0-9]+(-[a-z0-9.]+)?[+](k3s|k0s[.]|rke2r)[0-9]+$", "a tag") == "a tag"
    error_message = "Give a release tag such as v1.34.3+k3s1, v1.34.3+k0s.0 or v1.34.3+rke2r1."
  }
}

variable "os" {
  type        = string
  default     = "microos"
  description = "microos or leap-micro."

  validation {
    condition     = contains(["microos", "leap-micro"], var.os)
    error_message = "The operating system is microos or leap-micro."
  }
}

variable "first_boot" {
  type        = string
  default     = "cloud-init"
  description = "What reads the user data: cloud-init or ignition. It must match the pool."

  validation {
    condition     = contains(["cloud-init", "ignition"], var.first_boot)
    error_message = "The first boot is run by cloud-init or ignition."
  }
}

variable "extra_packages" {
  type        = list(string)
  default     = []
  description = "More packages to install."
}

variable "extra_script" {
  type        = string
  default     = ""
  description = "The path of a script to run as root once all else is installed. A reboot follows it."
}

variable "extra_labels" {
  type        = map(string)
  default     = {}
  description = "More labels for the image, for pools to select by."
}

variable "agent_directory" {
  type        = string
  default     = ""
  description = "Where slipway-agent-ARCH and its .sha256 are. The default is dist/, which `make static` fills."
}

variable "os_mirror" {
  type        = string
  default     = "https://download.opensuse.org"
  description = "Where the operating system comes from."
}

variable "release_mirror" {
  type        = string
  default     = "https://github.com"
  description = "Where the distribution and its SELinux policy come from."
}

variable "reboot_pause" {
  type        = string
  default     = "15s"
  description = "How long the builder may take to go down for a reboot."
}

locals {
  distribution    = regex_replace(var.distribution_version, ".*[+](k3s|k0s|rke2).*", "$1")
  built_at        = regex_replace(timestamp(), "[-:]", "")
  agent_version   = regex_replace(file("${local.repository}/Cargo.toml"), "(?s).*?\nversion = \"(.*?)\".*", "$1")
  agent_directory = coalesce(var.agent_directory, "${local.repository}/dist")
  scripts         = "${local.repository}/images/node"

  # Transactions can read /root, and it outlives reboots.
  workspace = "/root/slipway-build"

  # Label values may not hold "+".
  version_label = replace(var.distribution_version, "+", "_")
  name          = "slipway-${var.os}-${local.version_label}-${local.built_at}"

  labels = merge({
    "slipway.dev/image"                = "node"
    "slipway.dev/os"                   = var.os
    "slipway.dev/first-boot"           = var.first_boot
    "slipway.dev/distribution"         = local.distribution
    "slipway.dev/distribution-version" = local.version_label
    "slipway.dev/agent-version"        = replace(local.agent_version, "+", "_")
    "slipway.dev/built-at"             = local.built_at
  }, var.extra_labels)

  settings = [
    "OS=${var.os}",
    "OS_MIRROR=${var.os_mirror}",
    "RELEASE_MIRROR=${var.release_mirror}",
    "DISTRIBUTION_VERSION=${var.distribution_version}",
    "FIRST_BOOT=${var.first_boot}",
    "EXTRA_PACKAGES=${join(" ", var.extra_packages)}",
  ]
}
