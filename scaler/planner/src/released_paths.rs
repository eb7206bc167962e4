//! The names that items had in earlier releases, so that programs written against those keep compiling.

use crate::memory::Memory;
pub use crate::model::{JoinBackoff as Pause, UnavailableOffering as Rest};

impl Memory {
    #[doc(hidden)]
    pub fn resting(&self) -> &[Rest] {
        self.unavailable_offerings()
    }

    #[doc(hidden)]
    pub fn add_rests(&mut self, rests: impl IntoIterator<Item = Rest>) {
        self.mark_unavailable(rests);
    }
}
