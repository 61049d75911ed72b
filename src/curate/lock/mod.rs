//! Turning rules into pins.
