//! Approving, explaining, comparing and scanning pins.
