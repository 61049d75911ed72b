//! Tells whether text looks like a credential. It says what kind, and never repeats the text.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;

use crate::policy::pass::TOKEN_PREFIX;

/// How well-known services start their tokens.
const PREFIXES: [&str; 16] = [
    "AKIA",
    "ASIA",
    "AIza",
    "ya29.",
    "ghp_",
    "gho_",
    "ghs_",
    "ghu_",
    "github_pat_",
    "glpat-",
    "hf_",
    "npm_",
    "pypi-Ag",
    "sk-",
    "xoxb-",
    "xoxp-",
];
const SHORTEST_TOKEN: usize = 20;
/// The last word of a secret's name.
const ENDINGS: [&str; 9] =
    ["token", "secret", "password", "passwd", "passphrase", "apikey", "credentials", "authorization", "auth"];
/// Before `key`, these make it one that anybody may see.
const PUBLIC: [&str; 5] = ["gpg", "public", "pub", "cache", "sort"];
/// What a setting with a secret's name may hold without being one.
const SWITCHES: [&str; 10] = ["0", "1", "true", "false", "yes", "no", "on", "off", "none", "null"];

/// Passes over the sandbox's own pass, which it is meant to have.
pub struct Detector<'a> {
    pub own: Option<&'a str>,
}

impl Detector<'_> {
    pub fn in_variable(&self, name: &str, value: &str) -> Option<&'static str> {
        let named = is_secret_name(name) && self.is_secret_value(value);
        self.in_line(value).or(named.then_some("a value under a secret's name"))
    }

    pub fn in_line(&self, line: &str) -> Option<&'static str> {
        let is_part_of_token = |c: char| c.is_ascii_alphanumeric() || "-_.".contains(c);
        if line.contains("PRIVATE KEY-----") {
            Some("a private key")
        } else if line.split(|c| !is_part_of_token(c)).any(|word| is_token(word) && !self.is_own(word)) {
            Some("a token")
        } else if line.split("://").skip(1).filter_map(password).any(|password| self.is_secret_value(password)) {
            Some("a URL with a password")
        } else if self.sets_secret(line) {
            Some("a value under a secret's name")
        } else {
            None
        }
    }

    /// `NAME=VALUE`, `"name": "value"`, `--name value`, `--user NAME:PASSWORD`, or netrc's `password VALUE`.
    fn sets_secret(&self, line: &str) -> bool {
        let line = line.replace(['"', '\'', ',', '{', '}'], " ").replace('=', " = ").replace(": ", " = ");
        let mut words = Vec::from_iter(line.split_whitespace());
        words.retain(|word| !word.eq_ignore_ascii_case("basic") && !word.eq_ignore_ascii_case("bearer"));
        let value = |at: usize| match words[at..] {
            [name, "=", value, ..] if is_secret_name(name) => Some(value),
            [name, value, ..] if name == "password" || name.starts_with("--") && is_secret_name(name) => Some(value),
            ["-u" | "--user", login, ..] if words.contains(&"curl") => Some(login.split_once(':')?.1),
            _ => None,
        };
        (0..words.len()).filter_map(value).any(|value| self.is_secret_value(value))
    }

    fn is_secret_value(&self, value: &str) -> bool {
        !value.is_empty()
            && !value.starts_with('$')
            && !SWITCHES.iter().any(|switch| value.eq_ignore_ascii_case(switch))
            && !self.is_own(value)
    }

    /// Container clients keep it as Basic credentials.
    fn is_own(&self, value: &str) -> bool {
        let decoded = BASE64_STANDARD.decode(format!("{value}{}", "=".repeat((4 - value.len() % 4) % 4)));
        self.own.is_some_and(|own| value == own || decoded.is_ok_and(|pair| pair.ends_with(own.as_bytes())))
    }
}

fn is_token(word: &str) -> bool {
    word.len() >= SHORTEST_TOKEN
        && PREFIXES.iter().chain([&TOKEN_PREFIX]).any(|prefix| word.starts_with(prefix))
        // Names such as `hf_transfer_extension` start the same way.
        && word.contains(|c: char| c.is_ascii_uppercase() || c.is_ascii_digit())
}

fn is_secret_name(name: &str) -> bool {
    let name = name.to_ascii_lowercase();
    match Vec::from_iter(name.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty()))[..] {
        [.., before, "key"] | [.., before, "key", "data" | "base"] => !PUBLIC.contains(&before),
        [_, .., "pass" | "pwd" | "pat"] => true,
        [.., last] => ENDINGS.iter().any(|ending| last.ends_with(ending)),
        [] => false,
    }
}

/// The password in what follows a URL's `://`.
fn password(rest: &str) -> Option<&str> {
    let authority = rest.split(|c: char| c == '/' || c.is_whitespace()).next()?;
    let login = authority.rsplit_once('@')?.0;
    match login.split_once(':').unwrap_or((login, "")) {
        // Git hosts and private indexes take a token as the user's name.
        (token, "") => Some(token).filter(|token| token.len() >= SHORTEST_TOKEN),
        (_, password) => Some(password),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const DETECTOR: Detector = Detector { own: Some("door1_Own0000000000000000000") };

    #[test]
    fn made_up_credentials_are_found() {
        for line in [
            "export SERVICE_API_KEY=madeup",
            "PGPASSWORD='made up' psql",
            "machine index.example login ci password madeup",
            "password: madeup",
            r#"{"auths":{"r.example":{"auth":"Y2k6bWFkZXVw"}}}"#,
            "//r.example/:_authToken=madeup",
            "aws_secret_access_key = madeup",
            "    client-key-data: bWFkZXVw",
            "twine upload --password madeup dist/*",
            "curl -H 'Authorization: Bearer madeup' https://api.example",
            "curl -u ci:madeup https://api.example",
            "git clone https://ci:madeup@git.example/a",
            "echo ghp_MadeUp00000000000000",
            "door1_Other00000000000000000",
            "-----BEGIN OPENSSH PRIVATE KEY-----",
        ] {
            assert!(DETECTOR.in_line(line).is_some(), "{line}");
        }
    }

    #[test]
    fn ordinary_lines_and_the_own_pass_are_not() {
        let basic = BASE64_STANDARD.encode("door:door1_Own0000000000000000000");
        for line in [
            "index-url = http://door:door1_Own0000000000000000000@relay:8417/pypi/simple/",
            "token = \"door1_Own0000000000000000000\"",
            &format!("header.authorization = \"Basic {basic}\""),
            "credential-provider = \"cargo:token\"",
            "pip install hf_transfer_extension sk-learn",
            "docker login --password-stdin r.example",
            "docker run -u 1000:1000 base",
            "export GH_TOKEN=$(cat token)",
            "git clone ssh://git@git.example:22/a",
            "TOKENIZERS_PARALLELISM=false MAX_TOKENS=400 GPG_KEY=A035C8C1 PWD=/work always-auth=true",
            "",
        ] {
            assert_eq!(DETECTOR.in_line(line), None, "{line}");
        }
    }
}
