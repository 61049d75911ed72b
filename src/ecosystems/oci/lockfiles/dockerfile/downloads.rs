//! Recognises the usual commands that download. It only prompts a warning, so a miss widens nothing.

/// Programs, and the subcommands with which they download. With none, they always do.
const DOWNLOADERS: &[(&[&str], &[&str])] = &[
    (&["pip", "pipx", "pipenv"], &["install", "download", "wheel", "sync"]),
    (&["uv", "poetry", "pdm", "pixi"], &["install", "sync", "add", "lock", "run"]),
    (&["cargo"], &["build", "install", "fetch", "test", "run", "chef"]),
    (&["apt-get", "apt", "apk", "dnf", "microdnf", "yum", "zypper"], &["install", "add", "update", "upgrade"]),
    (&["conda", "mamba", "micromamba"], &["install", "create", "update"]),
    (&["npm", "pnpm", "yarn", "bun", "gem", "bundle", "composer"], &["install", "ci", "i", "add"]),
    (&["go"], &["get", "install", "download", "build"]),
    (&["git"], &["clone", "fetch", "pull", "submodule"]),
    (&["rustup"], &["install", "add", "update"]),
    (&["curl", "wget", "uvx", "npx", "mvn", "gradle"], &[]),
];

/// Each such command of a script once, as `pip install`. No text of the script is repeated.
pub fn downloads(script: &str) -> Vec<String> {
    let script = script.replace("\\\n", " ");
    let mut found = Vec::new();
    for command in script
        .lines()
        .filter(|line| !line.trim_start().starts_with('#'))
        .flat_map(|line| line.split([';', '&', '|', '(']))
    {
        found.extend(download(command).filter(|download| !found.contains(download)));
    }
    found
}

fn download(command: &str) -> Option<String> {
    let mut words = command.split_whitespace().map(|word| word.trim_matches(['"', '\'']));
    let (program, subcommands) = words.find_map(|word| {
        // As in `/usr/bin/pip3.12`.
        let name = word.rsplit('/').next()?.trim_end_matches(|c: char| c.is_ascii_digit() || c == '.');
        let (_, subcommands) = DOWNLOADERS.iter().find(|(programs, _)| programs.contains(&name))?;
        Some((name, subcommands))
    })?;
    if subcommands.is_empty() {
        return Some(program.to_owned());
    }
    words.find(|word| subcommands.contains(word)).map(|subcommand| format!("{program} {subcommand}"))
}
