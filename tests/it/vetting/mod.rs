//! Inspection, approval and review of pins.
