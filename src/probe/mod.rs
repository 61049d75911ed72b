//! The negative tests that run inside a sandbox.
