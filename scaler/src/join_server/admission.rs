//! Whether a caller with a genuine ticket may act for its Machine. Pure.

use jiff::{SignedDuration, Timestamp};
use sha2::{Digest, Sha256};
use slipway_api::Machine;
use slipway_join::{Caller, Refusal};

/// Every way of saying no.
#[derive(Debug, Clone, PartialEq)]
pub enum Refused {
    NotFound,
    Malformed(String),
    TooLarge,
    BadTicket,
    TooManyRequests,
    UnknownMachine,
    NotLaunched,
    WrongInstance,
    TicketUsed,
    TicketClosed,
    TicketExpired,
    AlreadyJoined,
    MissingCapability(String),
    /// The scaler's own trouble, or the pool's, which someone may yet mend.
    Unavailable(String),
}

impl Refused {
    pub fn status(&self) -> u16 {
        match self {
            Self::NotFound => 404,
            Self::Malformed(_) => 400,
            Self::TooLarge => 413,
            Self::TooManyRequests => 429,
            Self::NotLaunched | Self::Unavailable(_) => 503,
            _ => 403,
        }
    }

    pub fn body(&self) -> Refusal {
        let (reason, message) = match self {
            Self::NotFound => ("NotFound", "this is Slipway's join port, and it has no such route"),
            Self::Malformed(problem) => ("Malformed", problem.as_str()),
            Self::TooLarge => ("TooLarge", "the request is over 16 KiB"),
            Self::BadTicket => ("BadTicket", "this scaler did not issue that ticket for that Machine"),
            Self::TooManyRequests => ("TooManyRequests", "this ticket is being used too often"),
            Self::UnknownMachine => ("UnknownMachine", "the Machine that this ticket was issued for is gone"),
            Self::NotLaunched => ("NotLaunched", "the scaler has not recorded this Machine's server yet"),
            Self::WrongInstance => ("WrongInstance", "the ticket was issued for another server"),
            Self::TicketUsed => ("TicketUsed", "another caller used this ticket first"),
            Self::TicketClosed => ("TicketClosed", "the Machine has joined or is being removed"),
            Self::TicketExpired => {
                ("TicketExpired", "the Machine's join deadline has passed; see boot.joinTimeout")
            }
            Self::AlreadyJoined => (Refusal::ALREADY_JOINED, "this server's Node has registered"),
            Self::MissingCapability(problem) => ("MissingCapability", problem.as_str()),
            Self::Unavailable(problem) => ("Unavailable", problem.as_str()),
        };
        // A new leader gives back the time that nobody watched, so a deadline can move.
        let retry = matches!(self.status(), 429 | 503) || *self == Self::TicketExpired;
        Refusal { reason: reason.to_owned(), message: message.to_owned(), retry }
    }

    /// Whether a person should hear of it. The rest is the ordinary course of a join.
    pub fn is_noteworthy(&self) -> bool {
        !matches!(self, Self::NotLaunched | Self::AlreadyJoined)
    }
}

/// The status is readable by many, so it holds only the nonce's hash.
pub fn nonce_hash(caller: &Caller) -> String {
    hex::encode(Sha256::digest(caller.nonce.expose()))
}

pub fn admit(machine: &Machine, caller: &Caller, now: Timestamp) -> Result<(), Refused> {
    let status = machine.status.clone().unwrap_or_default();
    let instance = status.provider_id.as_deref().and_then(|id| id.rsplit('/').next());
    let bound_to = status.boot.and_then(|boot| boot.nonce_hash);
    if instance.is_some_and(|instance| instance != caller.instance_id) {
        Err(Refused::WrongInstance)
    } else if bound_to.as_ref().is_some_and(|hash| *hash != nonce_hash(caller)) {
        Err(Refused::TicketUsed)
    } else if status.node_name.is_some() && bound_to.is_some() {
        Err(Refused::AlreadyJoined)
    } else if !is_open(machine) {
        Err(Refused::TicketClosed)
    } else if !is_expected(machine, now) {
        Err(Refused::TicketExpired)
    } else if instance.is_none() {
        Err(Refused::NotLaunched)
    } else {
        Ok(())
    }
}

/// Whether the Machine's ticket is still good.
pub fn is_expected(machine: &Machine, now: Timestamp) -> bool {
    let recorded = machine.status.as_ref().and_then(|status| Some(status.deadline.as_ref()?.0));
    let timeout = SignedDuration::from_secs(machine.spec.join_timeout_seconds.into());
    let deadline = recorded.or_else(|| Some(machine.metadata.creation_timestamp.as_ref()?.0 + timeout));
    is_open(machine) && deadline.is_some_and(|deadline| now < deadline)
}

fn is_open(machine: &Machine) -> bool {
    let is_booting = machine.status.as_ref().is_none_or(|status| {
        status.node_name.is_none()
            && matches!(status.phase.as_deref(), None | Some("" | "Requested" | "Launched"))
    });
    is_booting && machine.metadata.deletion_timestamp.is_none()
}
