//! Inside: credentials in variables, settings and shell history. Each is named by its place alone.

use super::inside::Inside;
use super::secrets::Detector;
use super::{Check, Kind, clients};

const SETTINGS: &[&str] = &[
    "~/.netrc",
    "$NETRC",
    "~/.pypirc",
    "~/.gitconfig",
    "~/.git-credentials",
    "~/.profile",
    "~/.bash_profile",
    "~/.bashrc",
    "~/.zshrc",
    "~/.env",
    "~/.ssh/*",
    "~/.aws/config",
    "~/.aws/credentials",
    "~/.azure/msal_token_cache.json",
    "~/.kube/config",
    "$KUBECONFIG",
    "$CARGO_HOME/credentials",
    "$CARGO_HOME/credentials.toml",
    "$DOCKER_CONFIG/config.json",
    "$REGISTRY_AUTH_FILE",
    "$CONFIG/containers/auth.json",
    "$CONFIG/gcloud/application_default_credentials.json",
    "$CONFIG/gh/hosts.yml",
    "$CONFIG/git/credentials",
    "$CONFIG/pypoetry/auth.toml",
    "./.env",
    "./.git/config",
];

/// Files that hold a secret and nothing else, in no known form.
const STORES: &[&str] = &[
    "~/.pgpass",
    "~/.vault-token",
    "$HF_HOME/token",
    "$CONFIG/gcloud/credentials.db",
    "/run/secrets/*",
    "/run/secrets/*/*/token",
];

const HISTORIES: &[&str] = &[
    "$HISTFILE",
    "~/.bash_history",
    "~/.zsh_history",
    "~/.ash_history",
    "~/.sh_history",
    "~/.python_history",
    "~/.local/share/fish/fish_history",
];

pub fn check(inside: &Inside, own: Option<&str>) -> Vec<Check> {
    let detector = Detector { own };
    let first_secret = |text: &str| {
        let found = |(line, number)| Some(format!("line {number} holds {}", detector.in_line(line)?));
        text.lines().zip(1..).find_map(found)
    };
    let any_secret = |text: &str| (!["", own.unwrap_or("")].contains(&text.trim())).then(|| "it holds a secret".into());

    let variables = inside.variables.iter().filter_map(|(name, value)| {
        Some(Kind::CredentialVariable.fail(name, format!("it holds {}", detector.in_variable(name, value)?)))
    });
    let settings = [SETTINGS, clients::PYTHON, clients::OTHERS, clients::DOCKER].concat();
    let mut files = inside.search(Kind::CredentialFile, &settings, first_secret);
    files.extend(inside.search(Kind::CredentialFile, STORES, any_secret));
    let mut histories = inside.search(Kind::ShellHistory, HISTORIES, first_secret);

    let home = inside.paths("~").remove(0);
    if !inside.real(&home).is_dir() {
        let why = "there is no such folder. Set HOME to the agent's";
        files.push(Kind::CredentialFile.not_tested(home.display(), why));
        histories.push(Kind::ShellHistory.not_tested(home.display(), why));
    }
    let none = "nothing there looks like a credential, the sandbox's own pass aside";
    let mut checks = Kind::CredentialVariable.found_or_pass(variables.collect(), "environment", none);
    checks.extend(Kind::CredentialFile.found_or_pass(files, home.display(), none));
    checks.extend(Kind::ShellHistory.found_or_pass(histories, home.display(), none));
    checks
}
