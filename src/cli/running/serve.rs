//! `door serve`.

use std::io::{self, Write};
use std::process::ExitCode;

use crate::cli::Context;
use crate::config::{Config, Proxy};
use crate::curate::vet::remedy::config_flag;
use crate::ecosystems;
use crate::error::Result;
use crate::keeper::{self, Replay};
use crate::link::Status;
use crate::policy::Lists;
use crate::text::{count, shell_word};

#[derive(clap::Args)]
pub struct Arguments {
    /// Listen here, whatever door.toml says
    #[arg(long, value_name = "IP:PORT")]
    listen: Option<std::net::SocketAddr>,
    /// Open the proxy port too: where `[proxy]` says, or else on the next port
    #[arg(long)]
    proxy: bool,
    /// Serve anonymous clients the bytes that this sandbox got, and nothing else
    #[arg(long, value_name = "SANDBOX")]
    replay: Option<String>,
    /// With --replay, also serve what the allowlist has denied since
    #[arg(long, requires = "replay")]
    include_denied: bool,
    /// Close once no `door run` is left
    #[cfg(target_os = "linux")]
    #[arg(long, hide = true)]
    for_runs: bool,
}

impl Arguments {
    pub fn run(self, context: &Context) -> Result<ExitCode> {
        let mut config = if self.replay.is_some() { context.config()? } else { context.config_or_init()? };
        if let Some(listen) = self.listen {
            (config.listen, config.listen_is_a_flag) = (listen, true);
        }
        if self.proxy {
            // Port 0 is any free one, for both.
            let port = if config.listen.port() == 0 { 0 } else { config.listen.port().wrapping_add(1) };
            config.proxy.get_or_insert(Proxy { listen: (config.listen.ip(), port).into() });
            config.proxy_is_a_flag = true;
        }
        #[cfg(target_os = "linux")]
        if self.for_runs {
            crate::sandbox::run_door::close_after_last_run(&config.state)?;
        }
        let replay = self.replay.map(|sandbox| Replay {
            sandbox: sandbox.clone(),
            recording: Box::new(move |config| crate::review::recording(config, &sandbox, self.include_denied)),
        });
        let opened = |status: &Status| {
            let json = context.json.then(|| serde_json::to_string_pretty(status).expect("it has only text keys"));
            let text = json.unwrap_or_else(|| crate::text::printable_lines(&welcome(&config, status)).to_string());
            // The caller also watches the gate, and so cannot wait for a reader.
            std::thread::spawn(move || writeln!(io::stdout(), "{text}"));
        };
        context.block_on(keeper::serve(config.clone(), replay, opened))?;
        tracing::info!("door is closed, and its log is signed");
        Ok(ExitCode::SUCCESS)
    }
}

fn welcome(config: &Config, status: &Status) -> String {
    let mut lines: Vec<_> =
        status.metrics.iter().map(|address| format!("metrics are open at http://{address}")).collect();
    lines.extend(status.proxy.map(|proxy| format!("proxy port is open at http://{proxy}")));
    lines.push(format!("door is open at {}://{}", if config.tls.is_some() { "https" } else { "http" }, status.listen));
    lines.push(match &status.replay {
        Some(sandbox) => format!("It serves the {} that {sandbox} got.", count(status.store.ready, "file")),
        None => format!(
            "It serves {} from {}.",
            count(status.store.ready + status.store.absent, "pinned file"),
            count(status.lists.len(), "allowlist")
        ),
    });
    if status.lockdown {
        lines.push("It is in lockdown, and refuses everything until `door lockdown off`.".into());
    } else if status.replay.is_none() {
        lines.push("\nTry, in another terminal:".into());
        lines.extend(things_to_try(config, status).iter().map(|command| format!("  {command}")));
    }
    lines.join("\n")
}

fn things_to_try(config: &Config, status: &Status) -> Vec<String> {
    // As it was started, which under `cargo run` is not on the PATH.
    let program = std::env::args().next().unwrap_or_else(|| "door".into());
    let door = format!("{}{}", shell_word(&program), config_flag());
    let env = if status.proxy.is_some() { "env --proxy" } else { "env" };
    let Some(list) = config.anonymous.as_ref().and_then(|name| Lists::new(&config.allowlists).get(name).ok()) else {
        return vec![format!("{door} sandbox create NAME"), format!("{door} {env} --token TOKEN")];
    };
    let rules = Vec::from_iter(list.allowlist.rules_of(ecosystems::PYPI));
    let mut commands = match rules.iter().find(|rule| rule.name == "requests").or(rules.first()) {
        Some(rule) => vec![format!("pip install --index-url {}/pypi/simple/ {}", status.url, rule.name)],
        None => vec![format!("{door} allow pypi:requests && {door} reload")],
    };
    commands.push(match status.proxy {
        Some(_) => format!("eval \"$({door} {env})\"    # then a project's own uv sync, poetry install or cargo build"),
        None => format!("# for an unchanged uv.lock or poetry.lock, start it as `{door} serve --proxy`"),
    });
    commands.push(format!("{door} env --out clients    # settings for pip, uv, cargo and container clients"));
    commands.push(format!("{door} audit log"));
    commands
}
