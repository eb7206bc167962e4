//! The part of the lab that `make test` runs. The rest is in `tests/e2e`.

mod generated;
mod main_story;
