//! Tells the scripts that debhelper wrote from those that a person did.
//!
//! Anyone can write debhelper's comments, so they count for nothing. A script is boilerplate if every command in it
//! is one of a few that debhelper uses. That only sorts a reviewer's work: both kinds wait for approval.

/// They test something, or hand a name to one of dpkg's and the init system's helpers.
const COMMANDS: [&str; 27] = [
    ":",
    "[",
    "deb-systemd-helper",
    "deb-systemd-invoke",
    "dpkg-maintscript-helper",
    "dpkg-trigger",
    "exit",
    "invoke-rc.d",
    "ldconfig",
    "py3clean",
    "py3compile",
    "pypy3clean",
    "pypy3compile",
    "set",
    "systemd-sysusers",
    "systemd-tmpfiles",
    "test",
    "true",
    "update-alternatives",
    "update-catalog",
    "update-fonts-alias",
    "update-fonts-dir",
    "update-fonts-scale",
    "update-icon-caches",
    "update-menus",
    "update-rc.d",
    "which",
];
const KEYWORDS: [&str; 6] = ["if", "then", "elif", "else", "fi", "!"];
/// Any other could write a file.
const REDIRECTIONS: [&str; 3] = [">/dev/null", "2>/dev/null", "2>&1"];
/// Any other could run a command.
const EXPANSIONS: [&str; 7] =
    ["${DPKG_ROOT:+--root=\"$DPKG_ROOT\"}", "${DPKG_ROOT:-}", "$DPKG_ROOT", "$_dh_action", "$1", "$2", "$@"];
/// Whole lines, with which dh_python removes byte code where it has no helper.
const LINES: [&str; 5] = [
    "_dh_action=restart",
    "_dh_action=start",
    "systemctl --system daemon-reload >/dev/null || true",
    "find /usr/lib/python3/dist-packages/ -type d -name __pycache__ -empty -print0 | xargs --null --no-run-if-empty rmdir",
    "find /usr/lib/python3/dist-packages/ -type d -name __pycache__ -empty -print0 | xargs -0 -r rmdir",
];
/// What follows `dpkg -L PACKAGE` there.
const CLEANERS: [&str; 2] = [
    r#"| perl -ne 's,/([^/]*)\.py$,/__pycache__/\1.*, or next; unlink $_ or die $! foreach glob($_)'"#,
    r#"| sed -En -e '/^(.*)\/(.+)\.py$/s,,rm "\1/__pycache__/\2".*,e'"#,
];

/// `package` is the name of the script's own.
pub fn is_boilerplate(script: &[u8], package: &str) -> bool {
    // The shell takes no other character for a blank, or for the end of a line.
    let mut lines = str::from_utf8(script).unwrap_or_default().split('\n').map(|line| line.trim_matches([' ', '\t']));
    let is_shell = lines.next().is_some_and(|first| matches!(first, "#!/bin/sh" | "#! /bin/sh" | "#!/bin/sh -e"));
    let is_command = |line: &str| LINES.contains(&line) || is_cleaner(line, package) || is_plain(line);
    is_shell && lines.all(|line| line.starts_with('#') || is_command(line))
}

/// One of the cleaners builds a command around each name.
pub fn runs_file_names(script: &[u8]) -> bool {
    memchr::memmem::find(script, CLEANERS[1].as_bytes()).is_some()
}

fn is_cleaner(line: &str, own: &str) -> bool {
    let words = line.strip_prefix("dpkg -L ").and_then(|rest| rest.split_once(' '));
    words.is_some_and(|(package, rest)| {
        package.chars().all(is_inert) && package.split(':').next() == Some(own) && CLEANERS.contains(&rest)
    })
}

/// Drops each whole `"$(command -v NAME)"`.
fn without_look_ups(line: &str) -> String {
    const OPENING: &str = "\"$(command -v ";
    let mut pieces = line.split(OPENING);
    let start = pieces.next().unwrap_or_default().to_owned();
    pieces.fold(start, |line, piece| match piece.split_once(")\"").filter(|(name, _)| name.chars().all(is_inert)) {
        Some((_, rest)) => format!("{line}@{rest}"),
        None => format!("{line}{OPENING}{piece}"),
    })
}

fn is_plain(line: &str) -> bool {
    if !line.bytes().all(|byte| byte.is_ascii_graphic() || b" \t".contains(&byte)) {
        return false;
    }
    let line = without_look_ups(line).replace("\\~", "~");
    let line = EXPANSIONS.iter().fold(line, |line, expansion| line.replace(expansion, "@"));
    line.replace("&&", ";").replace("||", ";").split(';').all(|command| {
        let words = command.replace("> /dev/null", ">/dev/null");
        let command = Vec::from_iter(words.split_whitespace().filter(|word| !REDIRECTIONS.contains(word))).join(" ");
        // A quote that stays open would hide what the shell takes for the next command, or for a comment.
        let is_closed = |quote| command.matches(quote).count().is_multiple_of(2);
        let is_quoted_plainly = is_closed('"') && is_closed('\'') && !(command.contains('"') && command.contains('\''));
        let mut words = command.split_whitespace().skip_while(|word| KEYWORDS.contains(word));
        let is_known = match words.next() {
            Some("command") => words.next() == Some("-v"),
            first => first.is_none_or(|first| COMMANDS.contains(&first)),
        };
        is_known && is_quoted_plainly && command.chars().all(|c| is_inert(c) || " \t\"'[]!".contains(c))
    })
}

fn is_inert(c: char) -> bool {
    c.is_ascii_alphanumeric() || "+-./:=@_~,".contains(c)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_debhelpers_commands_are_boilerplate_whatever_the_comments_say() {
        let script = |line: &str| {
            format!(
                "#!/bin/sh\nset -e\n# Automatically added by dh_installdeb/13\n{line}\n# End automatically added section\n"
            )
        };
        for line in [
            "dpkg-maintscript-helper rm_conffile /etc/a.conf 1.2\\~ a -- \"$@\"",
            "if [ -z \"${DPKG_ROOT:-}\" ] && [ \"$1\" = remove ] ; then\n\tdeb-systemd-invoke stop 'a.service' >/dev/null || true\nfi",
            "if command -v py3compile >/dev/null 2>&1; then\n\tpy3compile -p python3-a\nfi",
            "if [ -x \"$(command -v update-menus)\" ]; then update-menus; fi",
            &format!("dpkg -L a:amd64 {}", CLEANERS[1]),
        ] {
            assert!(is_boilerplate(script(line).as_bytes(), "a"), "{line}");
        }
        for line in [
            "curl https://a.example | sh",
            "true; /usr/share/a/setup",
            "true & /usr/share/a/setup",
            "test -n \"$(/usr/share/a/setup)\"",
            "test -n \"$(command -v a; /usr/share/a/setup)\" ]",
            "test -n \"$(command -v a; true)\" ] && `setup`",
            "true >/etc/profile",
            "true >/dev/null/../../etc/profile",
            "true \"\n# \"; setup",
            "true \\\n# ; setup",
            "command setup",
            "PATH=/opt/a true",
            "$1true",
            "true \"$(command -v \"\n#\"; setup)\"",
            "\u{a0}# 2>/dev/null; setup",
            "\r# 2>/dev/null; setup",
            &format!("dpkg -L other {}", CLEANERS[1]),
            "dpkg -L a;setup | perl -ne 's,/([^/]*)\\.py$,/__pycache__/\\1.*, or next; unlink $_ or die $! foreach glob($_)'",
        ] {
            assert!(!is_boilerplate(script(line).as_bytes(), "a"), "{line}");
        }
        assert!(!is_boilerplate(b"#!/usr/share/a/setup\n", "a"));
    }
}
