//! The flags that give a pass its terms.

use jiff::Timestamp;

use crate::config::units::{Moment, Period, Size};
use crate::config::{Config, DEFAULT_LIST};
use crate::error::{Error, Result};
use crate::keeper;
use crate::model::Pattern;
use crate::policy::Lists;
use crate::policy::pass::{Pass, PassId};

#[derive(clap::Args)]
pub struct Terms {
    /// The allowlist that it may use
    #[arg(long, default_value = DEFAULT_LIST, value_name = "NAME", value_parser = Lists::parse_name)]
    list: String,
    /// Hide these packages from it, as if the list had no rule for them
    #[arg(long, value_name = "PACKAGE")]
    deny: Vec<Pattern>,
    /// Hide the files that were published after this
    #[arg(long, value_name = "DATE")]
    as_of: Option<Moment>,
    /// Refuse it after this many requests, allowed or not
    #[arg(long, default_value_t = 1_000_000, value_name = "N")]
    max_requests: u64,
    /// Refuse what would take it past this many bytes, such as 5000 or 2GB
    #[arg(long, value_name = "N")]
    max_bytes: Option<Size>,
    /// How long the pass lasts
    #[arg(long, default_value = "24h", value_name = "TIME")]
    ttl: Period,
    /// A label for auditors to search by
    #[arg(long, value_name = "K=V", value_parser = label)]
    label: Vec<(String, String)>,
}

impl Terms {
    pub fn require_list(&self, config: &Config) -> Result<()> {
        // A harness on another machine has neither the lists nor the log.
        let lists = Lists::new(&config.allowlists);
        if config.path.exists() && config.allowlists.exists() && !lists.allowlist_path(&self.list).exists() {
            return Err(Error::usage(format!(
                "there is no allowlist `{}` in {}. Give one with --list",
                self.list,
                config.allowlists.display()
            )));
        }
        Ok(())
    }

    pub fn pass(mut self, name: String) -> Result<Pass> {
        Pattern::add_query_readings(&mut self.deny);
        let issued = Timestamp::now();
        Ok(Pass {
            id: PassId(u128::from_be_bytes(keeper::random()?)),
            name,
            list: self.list,
            deny: self.deny,
            as_of: self.as_of.map(|moment| moment.0),
            max_requests: self.max_requests,
            max_bytes: self.max_bytes.map(|size| size.0),
            labels: self.label.into_iter().collect(),
            issued,
            expires: issued + self.ttl.0,
        })
    }
}

fn label(text: &str) -> Result<(String, String), &'static str> {
    let pair = text.split_once('=').filter(|(key, _)| !key.is_empty());
    pair.map(|(key, value)| (key.to_owned(), value.to_owned())).ok_or("a label is KEY=VALUE")
}
