use std::fmt;

/// The Kubernetes distribution that a cluster passes for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Distribution {
    K3s,
    K0s,
    Rke2,
}

impl Distribution {
    /// What follows the Kubernetes version in the API server's `/version`.
    pub fn version_suffix(self) -> &'static str {
        match self {
            Self::K3s => "+k3s1",
            Self::K0s => "+k0s",
            Self::Rke2 => "+rke2r1",
        }
    }
}

impl fmt::Display for Distribution {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::K3s => "k3s",
            Self::K0s => "k0s",
            Self::Rke2 => "rke2",
        })
    }
}
