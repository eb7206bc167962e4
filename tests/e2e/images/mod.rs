//! The node image: its scripts, Packer, and a guest that boots it.

mod boot;
mod container_images;
mod packer;
mod real_distribution;
mod scripts;
mod shipped;
mod user_data;
