//! The bucket that a fleet shares. It is trusted with nothing: files are hashed, logs are signed, and switches are
//! sealed. `docs/fleet.md` has the layout.

#[cfg_attr(not(feature = "fleet"), path = "absent.rs")]
mod client;
#[cfg(feature = "fleet")]
mod credentials;
mod files;
mod mirror;
mod shipper;
#[cfg(feature = "fleet")]
mod transport;

use futures_util::TryStreamExt;

pub use self::client::Bucket;
pub use self::files::{Origin, Supply};
pub use self::shipper::Shipper;
use crate::config::Config;
use crate::error::{Error, Result};

/// An entry of a listing.
pub struct Object {
    /// Below the folder that was listed.
    pub name: String,
    pub size: u64,
    /// In milliseconds, by the bucket's clock.
    pub modified: i64,
}

impl Bucket {
    /// The bucket, if there is a fleet. It reads credentials and certificates, and makes no request.
    pub fn of(config: &Config) -> Result<Option<Self>> {
        config.fleet.as_ref().map(Self::open).transpose()
    }

    /// For a command that has no meaning without a fleet.
    pub fn required(config: &Config) -> Result<Self> {
        Self::of(config)?.ok_or_else(|| {
            Error::usage(format!(
                "{} has no [fleet]. Add one with the `bucket`, its `endpoint` and credentials",
                config.path.display()
            ))
        })
    }

    /// A small object, whole. Of one that is over `limit` it gives only a start, which passes no check.
    pub async fn get(&self, key: &str, limit: usize) -> Result<Option<Vec<u8>>> {
        let Some(mut chunks) = self.stream(key).await? else { return Ok(None) };
        let mut bytes = Vec::new();
        while bytes.len() <= limit
            && let Some(chunk) = chunks.try_next().await?
        {
            bytes.extend_from_slice(&chunk);
        }
        Ok(Some(bytes))
    }
}
