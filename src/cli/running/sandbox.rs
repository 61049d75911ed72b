//! `door sandbox`.

use std::process::ExitCode;

use serde::Serialize;
use serde_json::json;

use super::remarks;
use super::terms::Terms;
use crate::audit::record::PassTerms;
use crate::cli::{Context, output};
use crate::config::units::Size;
use crate::error::{Error, Result};
use crate::keeper::{self, PassKey};
use crate::link::{Order, Outcome, SandboxStatus};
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
        /// End only this pass, the `pass` of `create --json`. The revocation is then dropped when it expires
        #[arg(long, value_name = "ID")]
        pass: Option<PassId>,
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
    #[command(flatten)]
    terms: Terms,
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
                let sandboxes = keeper::list_sandboxes(&context.config_of_a_door()?, None)?;
                context.report(&json!({"sandboxes": sandboxes}), |_| table(&sandboxes))?;
            }
            Self::Revoke { name, pass, remarks } => {
                let (known, only) =
                    match super::throw_switch(context, Order::revoke(name.clone(), pass), remarks.into())? {
                        Some(Outcome::Revoked(known)) => (Some(known), None),
                        Some(Outcome::RevokedPass) => (Some(1), pass),
                        _ => (None, None),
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
                let mut revoked = json!({"revoked": name, "passes": known});
                if pass.is_some() {
                    revoked["only"] = json!(only);
                }
                context.report(&revoked, |_| match only {
                    Some(pass) => format!("Revoked the pass {pass} of {name}."),
                    None => format!("Revoked every pass of {name} issued so far.{doubt}"),
                })?;
            }
            Self::Rotate(_)
                if context.config().map_err(|error| error.context("NO PASS HAS ENDED"))?.fleet.is_some() =>
            {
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
        self.terms.require_list(&config)?;
        let key_path = config.state.pass_key();
        if !key_path.exists() && config.fleet.is_none() {
            if key_path.starts_with(config.state.root()) {
                config.state.create()?;
            }
            output::note(format_args!("Making {}. The door must have this same key.", key_path.display()));
        }
        let pass = self.terms.pass(self.name)?;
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
