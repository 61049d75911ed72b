//! `.env`, as Compose reads it. The `dotenvy` crate would fill gaps from this process's environment.

use crate::ecosystems::oci::lockfiles::variables::{Syntax, Variables, expand};
use crate::error::Result;
use crate::resolve::lockfile::wrong;
use crate::source_file::SourceFile;

/// An image's name goes to a registry and into the lock, so a variable with one of these in its name stays unknown.
const SECRET_WORDS: [&str; 7] = ["PASS", "PWD", "SECRET", "TOKEN", "_KEY", "APIKEY", "CREDENTIAL"];
/// These count only as whole parts of a name, since `PATH` and `KEYCLOAK` are innocent.
const SECRET_PARTS: [&str; 7] = ["PAT", "AUTH", "KEY", "DSN", "WEBHOOK", "SALT", "COOKIE"];
/// A name that ends in one of these is for an image, whose tag or digest may look like a token.
const IMAGE_ENDINGS: [&str; 7] = ["IMAGE", "TAG", "VERSION", "DIGEST", "SHA", "COMMIT", "REGISTRY"];
/// So many letters and digits in a row are taken for a token.
const TOKEN_LENGTH: usize = 20;

/// Adds the file's variables. Those in `fixed` keep their values.
pub fn read(file: &SourceFile, fixed: &Variables, variables: &mut Variables) -> Result<()> {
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
        if !fixed.contains_key(name) {
            variables.insert(name.to_owned(), value.filter(|value| !may_be_secret(name, value)));
        }
    }
    Ok(())
}

fn may_be_secret(name: &str, value: &str) -> bool {
    let name = name.to_ascii_uppercase();
    let is_for_image = IMAGE_ENDINGS.iter().any(|ending| name.ends_with(ending)) || value.contains("@sha256:");
    let has_token = value.split(|c: char| !c.is_ascii_alphanumeric()).any(|run| run.len() >= TOKEN_LENGTH);
    SECRET_WORDS.iter().any(|word| name.contains(word))
        || !is_for_image && (has_token || name.split('_').any(|part| SECRET_PARTS.contains(&part)))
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
