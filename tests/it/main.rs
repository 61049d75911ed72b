//! Drives the real binary against a fake upstream on loopback. One binary keeps the build short.

mod apt;
mod auditing;
mod conda;
mod conformance;
mod evidence;
mod go;
mod layers;
mod locking;
mod npm;
mod operating;
mod serving;
mod setup;
mod support;
mod upstreams;
mod vetting;
