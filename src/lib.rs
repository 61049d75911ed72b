//! The `door` command. This library exists for the binary, its tests, benchmarks and fuzz targets, and
//! has no stable interface.

mod archive;
mod audit;
mod cli;
mod clients;
mod config;
mod curate;
mod digest;
mod ecosystems;
mod error;
mod files;
mod gate;
mod http_url;
mod inspect;
mod keeper;
mod link;
mod memory;
mod model;
mod policy;
mod probe;
#[cfg(all(target_os = "linux", feature = "record"))]
mod record;
mod relay;
mod resolve;
mod review;
#[cfg(target_os = "linux")]
mod sandbox;
mod source_file;
mod staged;
mod store;
mod text;
mod upstream;

/// `model` needs this table to parse a name, and the ecosystems need `model`. They are joined here, above both.
static PROTOCOLS: &[&dyn model::Protocol] = ecosystems::PROTOCOLS;

#[doc(hidden)]
pub use cli::main;
#[doc(hidden)]
pub use gate::confine::confine;
#[doc(hidden)]
pub mod harness;
#[doc(hidden)]
pub use memory::Allocator;
