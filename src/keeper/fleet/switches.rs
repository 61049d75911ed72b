//! Revocations and lockdown in the bucket: each change is an object of its own, sealed under the pass key.
//!
//! Changes only ever add up. A name's latest revocation and the latest setting of lockdown hold, so their order
//! does not matter, and neither a deleted object nor an old one that comes again lifts anything.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::config::Config;
use crate::error::{Error, Result};
use crate::keeper::state_writer::Switches;
use crate::keeper::{PassKey, random};
use crate::link::Attribution;
use crate::policy::pass::Controls;
use crate::upstream::{Bucket, Object};

const OBJECT_LIMIT: usize = 4096;
const KEYS: &str = "keys";

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Switch {
    Revoke { name: String, until: Timestamp, origin: Option<Attribution> },
    Lockdown { on: bool, set: Timestamp, origin: Option<Attribution> },
}

/// The switches of one pass key.
pub struct Board {
    pub bucket: Bucket,
    pub key: PassKey,
}

impl Switch {
    /// Those that `ours` has and `theirs` lacks.
    pub fn between(ours: &Controls, theirs: &Controls) -> Vec<Self> {
        let lockdown = ours.lockdown_set.map(|set| Self::Lockdown { on: ours.lockdown, set, origin: None });
        let revoked = ours.revoked.iter().filter(|(name, until)| theirs.revoked.get(*name) < Some(until));
        let revoked = revoked.map(|(name, until)| Self::Revoke { name: name.clone(), until: *until, origin: None });
        lockdown.into_iter().filter(|switch| switch.is_news_to(theirs)).chain(revoked).collect()
    }

    /// Adds who threw it, if that was on this machine.
    pub fn attribute(&mut self, switches: &Switches) {
        let (origin, known) = match self {
            Self::Revoke { name, origin, .. } => {
                (origin, switches.revoked_by.iter().find(|(revoked, _)| revoked == name).map(|(_, by)| by))
            }
            Self::Lockdown { origin, .. } => (origin, switches.lockdown_by.as_ref()),
        };
        *origin = known.filter(|known| !known.is_fleet()).cloned();
    }

    /// Whether it changed anything.
    pub fn apply(&self, controls: &mut Controls) -> bool {
        let is_news = self.is_news_to(controls);
        match self {
            _ if !is_news => {}
            Self::Revoke { name, until, .. } => drop(controls.revoked.insert(name.clone(), *until)),
            Self::Lockdown { on, set, .. } => (controls.lockdown, controls.lockdown_set) = (*on, Some(*set)),
        }
        is_news
    }

    fn is_news_to(&self, controls: &Controls) -> bool {
        match self {
            Self::Revoke { name, until, .. } => controls.lacks(name, *until),
            Self::Lockdown { on, set, .. } => controls.is_later(*on, *set),
        }
    }

    fn time(&self) -> Timestamp {
        match self {
            Self::Revoke { until: time, .. } | Self::Lockdown { set: time, .. } => *time,
        }
    }
}

impl Board {
    pub fn of(config: &Config) -> Result<Self> {
        Ok(Self { bucket: Bucket::required(config)?, key: PassKey::of(config)? })
    }

    /// The names of the objects that were posted at `since` or later, or of all, oldest first.
    pub async fn names(&self, since: Option<Timestamp>) -> Result<Vec<String>> {
        let after = since.map(|since| format!("{:020}", since.as_microsecond()));
        let objects = self.bucket.list(&self.folder(), after.as_deref()).await?;
        Ok(objects.into_iter().map(|object| object.name).filter(|name| posted_at(name).is_some()).collect())
    }

    /// `None` for an object that was not sealed with this key, under this name, for this bucket.
    pub async fn read(&self, name: &str) -> Result<Option<Switch>> {
        let key = format!("{}/{name}", self.folder());
        let sealed = self.bucket.get(&key, OBJECT_LIMIT).await?.unwrap_or_default();
        Ok(self.key.open_bytes(&self.purpose(&key), sealed).and_then(|json| serde_json::from_slice(&json).ok()))
    }

    /// Now, or just after the last object if a clock that is ahead of this one posted it. So a later order is
    /// always later by its time too, and replicas need to list only what follows the last that they saw.
    pub async fn next_time(&self) -> Result<Timestamp> {
        let now = Timestamp::now();
        for name in self.names(Some(now)).await?.iter().rev() {
            if let (Some(_), Some(posted)) = (self.read(name).await?, posted_at(name)) {
                return Ok(Timestamp::from_microsecond(posted.as_microsecond() + 1).unwrap_or(posted));
            }
        }
        Ok(now)
    }

    /// Gives the new object's name.
    pub async fn post(&self, switch: &Switch, time: Timestamp) -> Result<String> {
        let name = format!("{:020}-{}", time.max(switch.time()).as_microsecond(), hex::encode(random::<8>()?));
        let (key, json) = (format!("{}/{name}", self.folder()), serde_json::to_vec(switch).expect("it has no map"));
        self.bucket.put(&key, self.key.seal_bytes(&self.purpose(&key), json)?).await?;
        Ok(name)
    }

    /// Tells commands that a replica reads this key's switches.
    pub async fn mark_in_use(&self) -> Result<()> {
        self.bucket.put(&format!("{KEYS}/{}", self.key.id()), b"in use\n".into()).await
    }

    /// A switch under a key that no replica has would seem to work, and do nothing.
    pub async fn require_in_use(&self) -> Result<()> {
        let marks = self.bucket.list(KEYS, None).await?;
        if marks.is_empty() {
            let url = self.bucket.url();
            return Err(Error::failed(format!("no replica has used {url} yet. Check `bucket` in door.toml")));
        }
        self.other_key_among(&marks).map_or(Ok(()), |why| Err(Error::failed(why)))
    }

    /// Why this key is not the fleet's, if the bucket shows that.
    pub async fn other_key(&self) -> Result<Option<&'static str>> {
        Ok(self.other_key_among(&self.bucket.list(KEYS, None).await?))
    }

    fn other_key_among(&self, marks: &[Object]) -> Option<&'static str> {
        let newest = marks.iter().map(|mark| mark.modified).max()?;
        match marks.iter().find(|mark| mark.name == self.key.id()) {
            Some(ours) if ours.modified == newest => None,
            Some(_) => Some("some replica has another pass.key, and will not hear of this. Run it again with that key"),
            None => {
                Some("no replica has this machine's pass.key, so none will hear of this. Copy the fleet's key here")
            }
        }
    }

    fn folder(&self) -> String {
        format!("controls/{}", self.key.id())
    }

    /// What the seal binds an object to. The digit is the version of its format.
    fn purpose(&self, key: &str) -> String {
        format!("door-control-1 {}/{key}", self.bucket.url())
    }
}

pub fn posted_at(name: &str) -> Option<Timestamp> {
    let (time, random) = name.split_once('-')?;
    let is_ours = time.len() == 20 && random.len() == 16 && random.bytes().all(|byte| byte.is_ascii_hexdigit());
    Timestamp::from_microsecond(time.parse().ok().filter(|_| is_ours)?).ok()
}
