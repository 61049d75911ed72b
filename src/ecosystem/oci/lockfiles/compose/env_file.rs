//! `.env`, as Compose reads it. The `dotenvy` crate would fill gaps from this process's environment.

use crate::config::toml_file::TomlFile;
use crate::ecosystem::lockfiles::wrong;
use crate::ecosystem::oci::lockfiles::variables::{Syntax, Variables, expand};
use crate::error::Result;

/// An image's name goes to a registry and into the lock, so a variable with one of these in its name stays unknown.
const SECRET_WORDS: [&str; 7] = ["PASS", "PWD", "SECRET", "TOKEN", "_KEY", "APIKEY", "CREDENTIAL"];

/// Adds the file's variables. Those in `fixed` keep their values.
pub fn read(file: &TomlFile, fixed: &Variables, variables: &mut Variables) -> Result<()> {
    let mut rest = file.text.as_str();
    while let Some(start) = Some(rest.trim_start()).filter(|start| !start.is_empty()) {
        let (line, after) = start.split_once('\n').unwrap_or((start, ""));
        rest = after;
        // A name alone takes its value from the environment.
        let Some(end) = line.find(['=', ':']).filter(|_| !line.starts_with('#')) else { continue };
        let name = line[..end].strip_prefix("export ").unwrap_or(&line[..end]).trim();
        let written = start[end + 1..].trim_start_matches([' ', '\t']);
        let value = match written.chars().next() {
            Some(quote @ ('"' | '\'')) => {
                let (quoted, after) = split_at_quote(&written[1..], quote).ok_or_else(|| {
                    let line = file.line(file.text.len() - start.len());
                    wrong(&format!("{}:{line}", file.path.display()), "this quote is never closed. Close it")
                })?;
                rest = after;
                if quote == '"' { expand(quoted, variables, Syntax::Compose) } else { Some(quoted.to_owned()) }
            }
            _ => expand(line[end + 1..].split(" #").next().unwrap_or_default().trim(), variables, Syntax::Compose),
        };
        let is_secret = SECRET_WORDS.iter().any(|word| name.to_ascii_uppercase().contains(word));
        if !fixed.contains_key(name) {
            variables.insert(name.to_owned(), value.filter(|_| !is_secret));
        }
    }
    Ok(())
}

/// What is before and after the first `quote` that is not escaped.
fn split_at_quote(text: &str, quote: char) -> Option<(&str, &str)> {
    let mut escaped = false;
    text.split_once(|c| {
        let closes = c == quote && !escaped;
        escaped = c == '\\' && !escaped;
        closes
    })
}
