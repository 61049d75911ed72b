//! The fake upstream, packages for it, and a door to drive.
