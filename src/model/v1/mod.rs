//! The first release's shapes, which locks, snapshots and logs keep byte for byte. They are frozen: no field and no
//! kind is ever added here.

mod pins;
mod routes;

pub use self::pins::{Arrays, Crate, Distribution, Image, Manifest, PlainFile, Referrer, Release, key};
pub use self::routes::{Format, Route};
