//! `door sandbox`.

use std::process::ExitCode;

use jiff::Timestamp;
use serde::Serialize;
use serde_json::json;

use super::remarks;
use crate::audit::record::PassTerms;
use crate::cli::{Context, output};
use crate::config::DEFAULT_LIST;
use crate::config::units::{Moment, Period, Size};
use crate::error::{Error, Result};
use crate::keeper::{self, PassKey};
use crate::link::{Order, Outcome, SandboxStatus};
use crate::model::Pattern;
use crate::policy::Lists;
use crate::policy::pass::{Pass, PassId};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Mint a pass, and print its token. Only pass.key is needed
    Create(Create),
    /// Show the passes that the door has seen, and what each has spent
    List,
    /// End every pass of a name that has been issued so far, and cut its downloads
    Revoke {
        #[arg(value_parser = Pass::parse_name)]
        name: String,
        #[command(flatten)]
        remarks: remarks::Flags,
    },
    /// Replace pass.key, which ends every pass
    Rotate(remarks::Flags),
}

#[derive(clap::Args)]
pub struct Create {
    /// What records will call the sandbox
    #[arg(value_parser = Pass::parse_name)]
    name: String,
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

#[derive(Serialize)]
struct Minted {
    name: String,
    token: String,
    #[serde(flatten)]
    terms: PassTerms,
}

impl Command {
    pub fn run(self, context: &Context) -> Result<ExitCode> {
        let order = |order| keeper::carry_out(&context.config_of_a_door()?, order);
        match self {
            Self::Create(create) => create.run(context)?,
            Self::List => {
                let sandboxes = if let Outcome::Sandboxes(sandboxes) = order(Order::ListSandboxes)? {
                    sandboxes
                } else {
                    Vec::new()
                };
                context.report(&json!({"sandboxes": sandboxes}), |_| table(&sandboxes))?;
            }
            Self::Revoke { name, remarks } => {
                let known = match super::throw_switch(context, Order::Revoke(name.clone()), remarks.into())? {
                    Some(Outcome::Revoked(known)) => Some(known),
                    _ => None,
                };
                let config = context.config()?;
                if config.network.iter().any(|network| network.name() == name) {
                    output::note(format_args!(
                        "warning: {name} is a [[network]], whose clients need no pass and are STILL SERVED. Remove it \
                         from door.toml and run `door reload`, or run `door lockdown on`"
                    ));
                }
                let doubt = if known == Some(0) && config.fleet.is_none() {
                    " The door has seen none of that name: check it with `door sandbox list`."
                } else {
                    ""
                };
                context.report(&json!({"revoked": name, "passes": known}), |_| {
                    format!("Revoked every pass of {name} issued so far.{doubt}")
                })?;
            }
            Self::Rotate(_) if context.config()?.fleet.is_some() => {
                return Err(Error::usage(
                    "a fleet's replicas share pass.key, so it cannot be replaced here. Make one with `door keys --out DIR`, \
                     give it to every replica, and reload them",
                ));
            }
            Self::Rotate(remarks) => {
                order(Order::RotatePassKey.with(remarks.into()))?;
                context.report(&json!({"rotated": true}), |_| {
                    "Every pass has ended. Give the new pass.key to whatever mints passes.".into()
                })?;
            }
        }
        Ok(ExitCode::SUCCESS)
    }
}

impl Create {
    fn run(self, context: &Context) -> Result<()> {
        let config = context.config()?;
        // A harness on another machine has neither the lists nor the log.
        let lists = Lists::new(&config.allowlists);
        if config.path.exists() && config.allowlists.exists() && !lists.allowlist_path(&self.list).exists() {
            return Err(Error::usage(format!(
                "there is no allowlist `{}` in {}. Give one with --list",
                self.list,
                config.allowlists.display()
            )));
        }
        let key_path = config.state.pass_key();
        if !key_path.exists() && config.fleet.is_none() {
            if key_path.starts_with(config.state.root()) {
                config.state.create()?;
            }
            output::note(format_args!("Making {}. The door must have this same key.", key_path.display()));
        }
        let issued = Timestamp::now();
        let pass = Pass {
            id: PassId(u128::from_be_bytes(keeper::random()?)),
            name: self.name,
            list: self.list,
            deny: self.deny,
            as_of: self.as_of.map(|moment| moment.0),
            max_requests: self.max_requests,
            max_bytes: self.max_bytes.map(|size| size.0),
            labels: self.label.into_iter().collect(),
            issued,
            expires: issued + self.ttl.0,
        };
        let key = PassKey::of(&config)?;
        if let Some(doors) = keeper::key_in_use::other_than(&config.state, &key) {
            output::note(format_args!(
                "warning: the door last ran with another key, {}, and would refuse this token. Set DOOR_PASS_KEY_FILE as the door has it",
                doors.display()
            ));
        }
        let minted = Minted { name: pass.name.clone(), token: key.seal(&pass)?, terms: pass.terms() };
        if config.state.audit().exists() {
            keeper::carry_out(&config, Order::Announce(Box::new(pass)))?;
        }
        context.report(&minted, |minted| {
            output::note(format_args!(
                "{} may use the list {} until {:.0}. Set its clients up with `door env --token TOKEN`.",
                minted.name, minted.terms.list, minted.terms.expires
            ));
            minted.token.clone()
        })
    }
}

fn label(text: &str) -> Result<(String, String), &'static str> {
    let pair = text.split_once('=').filter(|(key, _)| !key.is_empty());
    pair.map(|(key, value)| (key.to_owned(), value.to_owned())).ok_or("a label is KEY=VALUE")
}

fn table(sandboxes: &[SandboxStatus]) -> String {
    if sandboxes.is_empty() {
        return "The door has seen no pass. Make one with `door sandbox create NAME`.".into();
    }
    let rows = sandboxes.iter().map(|sandbox| {
        let labels: Vec<_> = sandbox.labels.iter().map(|(key, value)| format!("{key}={value}")).collect();
        [
            sandbox.name.clone(),
            format!("{:?}", sandbox.state).to_lowercase(),
            sandbox.list.clone().unwrap_or_default(),
            sandbox.max_requests.map(|most| format!("{} of {most}", sandbox.requests)).unwrap_or_default(),
            format!(
                "{}{}",
                Size(sandbox.bytes),
                sandbox.max_bytes.map(|most| format!(" of {}", Size(most))).unwrap_or_default()
            ),
            sandbox.expires.map(|expires| format!("{expires:.0}")).unwrap_or_default(),
            labels.join(" "),
        ]
    });
    output::table(["NAME", "STATE", "LIST", "REQUESTS", "BYTES", "EXPIRES", "LABELS"], rows)
}
