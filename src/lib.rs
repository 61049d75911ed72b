//! The `door` command. This library exists for the binary, its tests, benchmarks and fuzz targets, and
//! has no stable interface.

mod audit;
mod cli;
mod config;
mod curate;
mod digest;
mod ecosystem;
mod error;
mod files;
mod gate;
mod keeper;
mod link;
mod policy;
mod probe;
mod review;
mod staged;
mod store;
mod text;
mod upstream;

#[doc(hidden)]
pub use cli::main;
#[doc(hidden)]
pub use gate::confine::confine;
#[doc(hidden)]
pub mod harness;
