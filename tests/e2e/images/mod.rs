//! The node image: its scripts, Packer, and a guest that boots it.

mod packer;
mod scripts;
