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
  description = "microos, leap-micro, debian or ubuntu."

  validation {
    condition     = contains(["microos", "leap-micro", "debian", "ubuntu"], var.os)
    error_message = "The operating system is microos, leap-micro, debian or ubuntu."
  }
}

variable "first_boot" {
  type        = string
  default     = "cloud-init"
  description = "What reads the user data: cloud-init or ignition. It must match the pool. Debian and Ubuntu have only cloud-init."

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

variable "bundled_images" {
  type        = string
  default     = "worker"
  description = "Which of the release's container images to keep: worker, for those that every node runs, or all."

  validation {
    condition     = contains(["worker", "all"], var.bundled_images)
    error_message = "The bundled images to keep are worker or all."
  }
}

variable "extra_images" {
  type        = list(string)
  default     = []
  description = "More container images to pull into the image."
}

variable "selinux_modules" {
  type        = list(string)
  default     = []
  description = "The paths of more SELinux policy modules to load, each a .cil or .pp file."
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
  agent_revision  = regex_replace(file("${local.repository}/join/src/capability.rs"), "(?s).*const REVISION: u32 = ([0-9]+);.*", "$1")
  scripts         = "${local.repository}/images/node"

  # openSUSE's systems are written to a disk from its appliances. The others start from the cloud's own image.
  is_suse = contains(["microos", "leap-micro"], var.os)

  # cloud-init may still be running apt. It exits with 2 after mere warnings.
  await_cloud_init = "cloud-init status --wait || [ $? = 2 ]"

  install_steps = compact([
    local.is_suse ? "${local.scripts}/grow-var.sh" : "",
    "${local.scripts}/install.sh",
    "${local.scripts}/configure.sh",
    "${local.scripts}/import-images.sh",
    var.extra_script,
  ])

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
    "slipway.dev/agent-revision"       = local.agent_revision
    "slipway.dev/selinux"              = local.is_suse ? "enabled" : "disabled"
    "slipway.dev/built-at"             = local.built_at
  }, var.extra_labels)

  settings = [
    "OS=${var.os}",
    "OS_MIRROR=${var.os_mirror}",
    "RELEASE_MIRROR=${var.release_mirror}",
    "DISTRIBUTION_VERSION=${var.distribution_version}",
    "FIRST_BOOT=${var.first_boot}",
    "EXTRA_PACKAGES=${join(" ", var.extra_packages)}",
    "BUNDLED_IMAGES=${var.bundled_images}",
    "EXTRA_IMAGES=${join(" ", var.extra_images)}",
    "SELINUX_MODULES=${join(" ", [for path in var.selinux_modules : basename(path)])}",
  ]
}
