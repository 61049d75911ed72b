//! <https://docs.docker.com/reference/dockerfile/>

use std::collections::HashSet;

use super::{Variables, add_image, expand};
use crate::config::toml_file::TomlFile;
use crate::ecosystem::lockfiles::{Lockfile, wrong};
use crate::error::Result;

/// Whether a file with this first instruction is a Dockerfile, and not a requirement such as `arg >= 1`.
pub fn starts_dockerfile(line: &str) -> bool {
    line.split_once(char::is_whitespace).is_some_and(|(word, rest)| {
        (word.eq_ignore_ascii_case("FROM") || word.eq_ignore_ascii_case("ARG"))
            && !rest.trim_start().starts_with(['=', '<', '>', '~', '!', ';', '@', '[', '(', '#'])
    })
}

pub fn dockerfile(file: &TomlFile, lockfile: &mut Lockfile) -> Result<()> {
    read(file, &Variables::new(), lockfile)
}

/// `given` are the build arguments that take the place of the file's defaults.
pub(super) fn read(file: &TomlFile, given: &Variables, lockfile: &mut Lockfile) -> Result<()> {
    let place = |line: usize| format!("{}:{line}", file.path.display());
    let mut variables = Variables::new();
    if let Some(frontend) = directive(&file.text, "syntax") {
        add_image(lockfile, frontend, &variables, &place(1))?;
    }
    let instructions = instructions(&file.text);
    let all_stages: HashSet<_> = instructions.iter().filter_map(|(_, words)| stage_name(words)).collect();
    let (mut earlier_stages, mut in_stage) = (HashSet::new(), false);
    for (line, words) in &instructions {
        let (flags, arguments) = split_flags(words);
        let mut add = |image: &str, stages: &HashSet<String>| {
            let name = expand(image, &variables).unwrap_or_default().to_lowercase();
            let is_stage = name == "scratch" || stages.contains(&name) || name.parse::<u32>().is_ok();
            if is_stage { Ok(()) } else { add_image(lockfile, image, &variables, &place(*line)) }
        };
        match words[0].to_ascii_uppercase().as_str() {
            "FROM" => {
                let image = arguments.first().ok_or_else(|| wrong(&place(*line), "FROM names no image. Add one"))?;
                add(image, &earlier_stages)?;
                earlier_stages.extend(stage_name(words));
                in_stage = true;
            }
            "COPY" | "RUN" => {
                flags.iter().filter_map(|flag| source(flag)).try_for_each(|image| add(image, &all_stages))?
            }
            // Only the arguments before the first stage reach image names.
            "ARG" if !in_stage => {
                for argument in arguments {
                    let (name, default) =
                        argument.split_once('=').map_or((&**argument, None), |(name, value)| (name, Some(value)));
                    let value = given.get(name).cloned().or_else(|| expand(default?, &variables));
                    variables.extend(value.map(|value| (name.to_owned(), value)));
                }
            }
            _ => {}
        }
    }
    Ok(())
}

/// The value of `# NAME=VALUE` at the top of the file.
fn directive<'a>(text: &'a str, wanted: &str) -> Option<&'a str> {
    let mut directives = text.trim_start().lines().map_while(|line| line.trim().strip_prefix('#')?.split_once('='));
    directives.find(|(name, _)| name.trim().eq_ignore_ascii_case(wanted)).map(|(_, value)| value.trim())
}

/// The words of each instruction, without quotes, and the number of its first line.
fn instructions(text: &str) -> Vec<(usize, Vec<String>)> {
    let escape = if directive(text, "escape") == Some("`") { '`' } else { '\\' };
    let mut lines =
        text.lines().zip(1..).filter(|(line, _)| !line.trim().is_empty() && !line.trim_start().starts_with('#'));
    let mut instructions = Vec::new();
    while let Some((first, number)) = lines.next() {
        let mut joined = first.trim_end().to_owned();
        while joined.ends_with(escape) {
            joined.pop();
            joined += lines.next().map_or("", |(line, _)| line.trim_end());
        }
        // The body of a here-document is a script, where `from a import b` is no instruction.
        for end in here_documents(&joined) {
            if let Some(length) = lines.clone().position(|(line, _)| line.trim() == end) {
                lines.nth(length);
            }
        }
        let words: Vec<_> = joined.split_whitespace().map(|word| word.replace(['"', '\''], "")).collect();
        instructions.extend((!words.is_empty()).then_some((number, words)));
    }
    instructions
}

/// The words that end the here-documents which an instruction opens.
fn here_documents(instruction: &str) -> impl Iterator<Item = &str> {
    let mut quote = None;
    instruction.split_whitespace().filter_map(move |word| {
        let quoted = quote.is_some();
        for c in word.chars().filter(|c| matches!(c, '"' | '\'')) {
            quote = if quote == Some(c) { None } else { quote.or(Some(c)) };
        }
        let end = word.trim_start_matches(|c: char| c.is_ascii_digit()).strip_prefix("<<").filter(|_| !quoted)?;
        Some(end.trim_start_matches('-').trim_matches(['"', '\''])).filter(|end| !end.is_empty() && !end.contains('<'))
    })
}

fn split_flags(words: &[String]) -> (&[String], &[String]) {
    words[1..].split_at(words[1..].iter().take_while(|word| word.starts_with("--")).count())
}

fn stage_name(words: &[String]) -> Option<String> {
    match split_flags(words).1 {
        [_, word, name] if words[0].eq_ignore_ascii_case("FROM") && word.eq_ignore_ascii_case("AS") => {
            Some(name.to_lowercase())
        }
        _ => None,
    }
}

/// The stage or image of `--from=X` or `--mount=...,from=X`.
fn source(flag: &str) -> Option<&str> {
    let mounted = || flag.strip_prefix("--mount=")?.split(',').find_map(|field| field.strip_prefix("from="));
    flag.strip_prefix("--from=").or_else(mounted)
}
