//! Keeping allowlists: locking them, and vetting what they pin.

pub mod lock;
pub mod vet;
