//! What sandboxes get.
