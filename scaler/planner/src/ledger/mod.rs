//! What servers have really cost, day by day, and which pods they were for.
//!
//! A [`Ledger`] is the part that still changes: a meter for each server, the month's totals, and the days that have
//! not been archived. All of it is stored, so fields are only ever added.

mod accrual;
mod day;
mod forecast;
mod meter;
mod tracking;
mod usage;

pub use accrual::{Ledger, MONTHS_KEPT, VERSION};
pub use day::{Consumer, DAY, Day, Gap, OTHER, PoolDay, start_of_day};
pub use forecast::MonthlyBill;
pub use usage::Usage;
