use std::fs;
use std::path::Path;

use clap::error::ErrorKind;

use super::*;

/// The code of every source file, without its comments, and with each text on one line.
fn sources(folder: &Path) -> String {
    let read = |path: PathBuf| match path.is_dir() {
        true => sources(&path),
        false if path.ends_with("tests.rs") => String::new(),
        false => fs::read_to_string(path).unwrap(),
    };
    let text: String = fs::read_dir(folder).unwrap().map(|entry| read(entry.unwrap().path())).collect();
    let lines = text.lines().map(str::trim_start).filter(|line| !line.starts_with("//"));
    lines.map(|line| format!("{line}\n")).collect::<String>().replace("\\\n", "")
}

/// What is wrong with a command that stands after the words `before`.
fn fault(before: &str, command: &str) -> Option<String> {
    let is_advice = ["with ", "run ", "Run ", "after "].iter().any(|word| before.ends_with(word));
    // A value that is filled in may be several words, or none.
    let (fixed, is_whole) = command.split_once('{').map_or((command, true), |(fixed, _)| (fixed, false));
    let error = Arguments::try_parse_from(["door"].into_iter().chain(fixed.split_whitespace())).err()?;
    let has_placeholder = command.contains(|c: char| c.is_ascii_uppercase());
    let is_fault = match error.kind() {
        ErrorKind::UnknownArgument | ErrorKind::InvalidSubcommand | ErrorKind::ArgumentConflict => true,
        ErrorKind::ValueValidation => !has_placeholder,
        _ => is_advice && is_whole,
    };
    is_fault.then(|| format!("`door {command}`: {}", error.kind()))
}

#[test]
fn every_command_in_a_message_is_one_that_door_takes() {
    let text = sources(&Path::new(env!("CARGO_MANIFEST_DIR")).join("src"));
    let commands: Vec<_> = (text.match_indices("`door "))
        .filter_map(|(at, start)| Some((&text[..at], text[at + start.len()..].split_once('`')?.0)))
        .collect();
    let faults: Vec<_> = commands.iter().filter_map(|(before, command)| fault(before, command)).collect();
    assert!(commands.len() > 50 && faults.is_empty(), "of {}: {faults:#?}", commands.len());
}

/// A section for a command that has no others below it, and then those of any that it has.
fn reference(command: &clap::Command, name: &str, page: &mut String) {
    let cell =
        |text: Option<&clap::builder::StyledStr>| text.map(ToString::to_string).unwrap_or_default().replace('|', "\\|");
    let is_root = name == "door";
    let own = command.get_arguments().filter(|one| !one.is_hide_set() && (is_root || !one.is_global_set()));
    let own: Vec<_> = own.filter(|one| !["help", "version"].contains(&one.get_id().as_str())).collect();
    if is_root || !command.has_subcommands() {
        let about = if is_root { "Every command takes these".into() } else { cell(command.get_about()) };
        *page += &format!(
            "\n## {name}\n\n{about}.\n{}",
            if own.is_empty() { "" } else { "\n| Argument | Meaning |\n|---|---|\n" }
        );
        for argument in own {
            let defaults = argument.get_default_values().iter().filter(|_| argument.get_action().takes_values());
            let default: String = defaults.map(|value| format!(" [default: {}]", value.display())).collect();
            let variable = argument.get_env().map(|name| format!(" [env: {}]", name.display())).unwrap_or_default();
            let written = argument.to_string().replace('|', "\\|");
            *page += &format!("| `{written}` | {}{default}{variable} |\n", cell(argument.get_help()));
        }
    }
    for below in command.get_subcommands().filter(|below| !below.is_hide_set() && below.get_name() != "help") {
        reference(below, &format!("{name} {}", below.get_name()), page);
    }
}

#[test]
fn the_command_reference_is_what_the_parser_takes() {
    let mut command = <Arguments as clap::CommandFactory>::command();
    command.build();
    let mut page =
        "# Commands\n\nMade from the parser by `DOOR_TEST_REWRITE_GOLDENS=1 cargo test --lib command_reference`.\n"
            .to_owned();
    reference(&command, "door", &mut page);
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("docs/commands.md");
    if std::env::var_os("DOOR_TEST_REWRITE_GOLDENS").is_some() {
        fs::write(&path, &page).unwrap();
    }
    assert!(
        fs::read_to_string(path).unwrap() == page,
        "docs/commands.md is out of date. Its first lines say how to make it"
    );
}
