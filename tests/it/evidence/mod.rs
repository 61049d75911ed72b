//! The boundary statement and the probe.
