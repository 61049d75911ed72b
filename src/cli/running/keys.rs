//! `door keys`.

use std::path::PathBuf;
use std::process::ExitCode;

use serde_json::json;

use crate::cli::Context;
use crate::config::{State, gitignore};
use crate::error::Result;
use crate::keeper::{self, PassKey};

#[derive(clap::Args)]
pub struct Arguments {
    /// The folder for pass.key, ca.key and ca.pem. Those that it has already are kept
    #[arg(long, value_name = "DIR")]
    out: PathBuf,
}

impl Arguments {
    pub fn run(self, context: &Context) -> Result<ExitCode> {
        State(self.out.clone()).create_folder()?;
        gitignore::add(&self.out, &["/pass.key", "/ca.key"])?;
        let [pass_key, ca_key, ca_cert] = ["pass.key", "ca.key", "ca.pem"].map(|name| self.out.join(name));
        PassKey::load(&pass_key)?;
        keeper::ensure_authority_at(&ca_key, &ca_cert)?;
        let [pass_key, ca_key, ca_cert] = [pass_key, ca_key, ca_cert].map(|path| path.display().to_string());
        context.report(&json!({"pass_key": pass_key, "ca_key": ca_key, "ca_cert": ca_cert}), |_| {
            format!(
                "Give every replica these files:\n  DOOR_PASS_KEY_FILE={pass_key}\n  DOOR_CA_KEY_FILE={ca_key}\n  \
                 DOOR_CA_CERT_FILE={ca_cert}"
            )
        })?;
        Ok(ExitCode::SUCCESS)
    }
}
