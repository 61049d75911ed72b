//! `watch = true`: reloads when a file that a reload would read has changed.
//!
//! It compares stamps, through links, by the clock. So it sees a ConfigMap's swap and works on any file system.

use std::collections::BTreeMap;
use std::fs;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use tokio::task::block_in_place;

use super::Keeper;
use super::lists::stamp;
use crate::config::Config;
use crate::store::Stamp;

const LOOK_EVERY: Duration = Duration::from_millis(500);

#[derive(PartialEq)]
pub struct Sight(BTreeMap<PathBuf, Option<Stamp>>);

/// `tried` is what the files were when they were last read.
pub async fn run(keeper: Arc<Keeper>, mut tried: Sight) {
    // A change that was refused may name a file that is yet to come.
    let (mut asked, mut previous) = (None::<Config>, None);
    loop {
        tokio::time::sleep(LOOK_EVERY).await;
        let config = keeper.config();
        if !config.watch {
            continue;
        }
        let sight = block_in_place(|| Sight::of(asked.as_ref().unwrap_or(&config)));
        // Files that are still changing may be half written, or a list without its lock.
        if sight == tried || previous.as_ref() != Some(&sight) {
            previous = Some(sight);
            continue;
        }
        asked = block_in_place(|| Config::load(&config.path).ok());
        tried = block_in_place(|| Sight::of(asked.as_ref().unwrap_or(&config)));
        keeper.start_reload();
    }
}

impl Sight {
    pub fn of(config: &Config) -> Self {
        let lists = fs::read_dir(&config.allowlists).into_iter().flatten().flatten().filter(|entry| {
            let name = entry.file_name().to_string_lossy().into_owned();
            !name.starts_with('.') && (name.ends_with(".toml") || name.ends_with(".lock"))
        });
        let paths = lists.map(|entry| entry.path()).chain(config.files());
        Self(paths.map(|path| (path.clone(), stamp(&path))).collect())
    }
}
