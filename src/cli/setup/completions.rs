//! `door completions` and `door man`, both made from the definition of the command line.

use std::fs;
use std::io::{self, Write};
use std::path::PathBuf;

use clap::CommandFactory;
use serde_json::json;

use crate::cli::{Arguments, Context, output};
use crate::error::{AtPath, Result};

#[derive(clap::Args)]
pub struct Completions {
    /// The shell that will read the script
    shell: clap_complete::Shell,
}

#[derive(clap::Args)]
pub struct Manual {
    /// The folder to write them into, such as /usr/local/share/man/man1
    #[arg(long, value_name = "DIR")]
    out: PathBuf,
}

impl Completions {
    pub fn run(self) -> Result<()> {
        // The generator would offer hidden commands.
        let all = Arguments::command();
        let public = all.get_subcommands().filter(|command| !command.is_hide_set());
        let mut door = clap::Command::new("door").version(env!("CARGO_PKG_VERSION"));
        door = door.args(all.get_arguments()).subcommands(public);
        // It panics at a closed pipe, so it gets a buffer.
        let mut script = Vec::new();
        clap_complete::generate(self.shell, &mut door, "door", &mut script);
        output::written(io::stdout().write_all(&script))
    }
}

impl Manual {
    pub fn run(self, context: &Context) -> Result<()> {
        fs::create_dir_all(&self.out).at("create", &self.out)?;
        clap_mangen::generate_to(Arguments::command(), &self.out).at("write into", &self.out)?;
        let first = self.out.join("door.1").display().to_string();
        context.report(&json!({ "page": first }), |_| format!("Wrote {first}, and beside it a page for each command."))
    }
}
