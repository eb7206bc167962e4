use std::fmt;

use serde::{Deserialize, Serialize};

/// How far a join has come, in order. Messages carry the name as an open string, so that a scaler
/// can show the stages of an agent newer than itself.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Stage {
    ReadingMetadata,
    WaitingForNetwork,
    RequestingToken,
    CheckingVersion,
    WritingFiles,
    StartingUnit,
    Registering,
    Joined,
}

impl fmt::Display for Stage {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(self, formatter)
    }
}
