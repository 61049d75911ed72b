//! `lockdown/` in the bucket: each setting of lockdown again, as an object's name that needs no key to read.
//!
//! A replica with a new pass key cannot open the old key's switches, and learns from these that the fleet is in
//! lockdown. Anyone with the bucket can write one, so a marker can start a lockdown and never end one.

use jiff::Timestamp;

use crate::error::Result;
use crate::upstream::Bucket;

const FOLDER: &str = "lockdown";

/// Later ones are greater, and in a tie lockdown holds.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Marker {
    pub set: Timestamp,
    pub on: bool,
}

impl Marker {
    /// Its time is cut to what a name holds.
    pub fn new(on: bool, set: Timestamp) -> Self {
        Self { on, set: Timestamp::from_microsecond(set.as_microsecond()).unwrap_or(set) }
    }

    pub async fn latest(bucket: &Bucket) -> Result<Option<Self>> {
        Ok(bucket.list(FOLDER, None).await?.iter().filter_map(|object| Self::parse(&object.name)).max())
    }

    pub async fn post(self, bucket: &Bucket) -> Result<()> {
        let setting = if self.on { "on" } else { "off" };
        bucket
            .put(&format!("{FOLDER}/{:020}-{setting}", self.set.as_microsecond()), format!("{setting}\n").into())
            .await
    }

    fn parse(name: &str) -> Option<Self> {
        let (time, setting) = name.split_once('-').filter(|(_, setting)| ["on", "off"].contains(setting))?;
        Some(Self { on: setting == "on", set: Timestamp::from_microsecond(time.parse().ok()?).ok()? })
    }
}
