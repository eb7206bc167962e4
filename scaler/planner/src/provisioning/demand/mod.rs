//! Turns what asks for room into placeholders, with a module for each source, and finds new nodes for them.

mod bookings;
mod buffers;
mod consumers;
mod headroom;
mod new_nodes;
mod provisioning_requests;
mod templates;

pub(super) use bookings::RefusedRequests;
pub(super) use buffers::report as report_buffers;
pub(super) use consumers::hold as hold_consumers;
pub(super) use new_nodes::{DemandQuote, note_mismatches};
pub(super) use provisioning_requests::book as book_requests;
use templates::Templates;

use super::buy_ahead::BuyAhead;
use super::missed_replicas;
use crate::model::Demand;
use crate::pass::Pass;

/// All of this pass's demand. Requests and buffers that want no room have had their report.
pub(crate) fn demands(pass: &mut Pass, buy_ahead: &mut BuyAhead) -> Vec<Demand> {
    let mut demands = vec![Demand::upcoming(buy_ahead.upcoming_pods(pass))];
    missed_replicas::review(pass);
    if !pass.snapshot.uninstalling {
        let templates = Templates::new(pass.snapshot);
        demands.extend(provisioning_requests::demands(pass, &templates));
        demands.extend(headroom::demands(pass.snapshot));
        demands.extend(buffers::demands(pass, &templates));
    }
    demands
}
