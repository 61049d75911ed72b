//! A label by which whatever a harness has the engine make is found and removed, however the harness ends.

use serde::Serialize;

use super::engine::Engine;
use super::janitor::{Chore, Janitor};
use super::program;
use crate::error::Result;

/// How each kind is listed and removed. Containers come first, as they hold the others.
const KINDS: [(&[&str], &[&str]); 3] = [
    (&["ps", "--all"], &["rm", "--force", "--volumes"]),
    (&["volume", "ls"], &["volume", "rm", "--force"]),
    (&["images", "--all"], &["rmi", "--force"]),
];

/// `KEY=VALUE`
#[derive(Serialize)]
pub struct Label(String);

impl Label {
    pub fn new(key: &str, janitor: &Janitor) -> Result<Self> {
        let label = Self(format!("{key}={}", hex::encode(crate::keeper::random::<12>()?)));
        label.chores().try_for_each(|chore| janitor.add(chore))?;
        Ok(label)
    }

    /// Removes all that has it. The janitor looks for containers once more, as the engine may still be making one.
    pub fn sweep(&self, janitor: &Janitor) -> Result<()> {
        self.chores().try_for_each(|chore| janitor.do_now(chore))?;
        self.chores().take(1).try_for_each(|chore| janitor.add(chore))
    }

    /// With no engine, nothing can have the label.
    fn chores(&self) -> impl Iterator<Item = Chore> {
        let engine = Engine::Docker.name();
        let kinds = if program::on_path(engine).is_some() { &KINDS[..] } else { &[] };
        let words = move |words: &[&str]| Vec::from_iter([engine].iter().chain(words).map(|word| (*word).to_owned()));
        let filter = format!("--filter=label={}", self.0);
        kinds.iter().map(move |(list, remove)| Chore::RemoveListed {
            list: words(&[list, &["--quiet", &filter][..]].concat()),
            remove: words(remove),
        })
    }
}
