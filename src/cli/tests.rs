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
