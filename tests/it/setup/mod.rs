//! `door init` and `door env`. The tier in `tests/real/` gives their output to the real clients.

mod completions;
mod env;
mod init;
