//! `entry_points.txt`: the commands that an installer writes, and the plugins that other programs load.

use std::collections::BTreeSet;

use super::placement::{replaced_beside_commands, top_module};
use super::startup::LINE_BREAKS;
use crate::archive::{Doubt, fold};
use crate::ecosystems::pypi::findings::{PLUGIN, REPLACES_TOOL};
use crate::inspect::Footprint;
use crate::model::Finding;

/// Past this many distinct findings or groups, more would tell a reader nothing.
const DISTINCT_LIMIT: usize = 64;

/// Also adds the commands to `footprint`.
pub fn findings(path: &str, content: &[u8], project: &str, footprint: &mut Footprint) -> Vec<Finding> {
    let text = String::from_utf8_lossy(content).replace("\r\n", "\n");
    let text = text.strip_prefix('\u{feff}').filter(|rest| rest.starts_with("[console_scripts]\n")).unwrap_or(&text);
    let (mut findings, mut plugins) = (BTreeSet::new(), BTreeSet::new());
    if text.contains(|c| c != '\n' && LINE_BREAKS.contains(&c)) {
        findings.insert(Doubt::at(path, "it has a line break that only some installers honour").into());
    }
    // Some INI parsers put what has no heading into the default section.
    let (mut group, mut may_be_commands, mut least_indent) = ("", true, usize::MAX);
    for whole in text.split(LINE_BREAKS) {
        let line = whole.trim_matches(|c: char| c.is_whitespace() || c == '\u{feff}' || c == '\x1f');
        if line != whole.trim_matches([' ', '\t']) {
            findings.insert(Doubt::at(path, "a line has a blank or a mark that only some installers take off").into());
        }
        if line.is_empty() || line.starts_with('#') {
            continue;
        }
        let indent = whole.len() - whole.trim_start_matches([' ', '\t']).len();
        least_indent = least_indent.min(indent);
        if line.starts_with('[') {
            group = line.trim_matches(['[', ']', ' ', '\t']);
            // INI parsers disagree on whether a heading ends the section before it, if it is unclosed or is indented
            // further than an earlier line.
            let is_plain = indent == least_indent && whole[indent..].starts_with('[') && line.ends_with(']');
            may_be_commands = is_commands(group) || may_be_commands && !is_plain;
            if line.ends_with(']') {
                continue;
            }
        }
        if may_be_commands && findings.len() < DISTINCT_LIMIT {
            let replacing = replaced(line, project).map(|tool| Finding::new(REPLACES_TOOL).at(path).because(&tool));
            let doubt = || Doubt::at(path, "installers may read another name for one of its commands").into();
            findings.extend(replacing.or_else(|| has_unclear_name(line).then(doubt)));
        }
        if let Some((name, target)) = line.split_once('=').filter(|_| may_be_commands) {
            super::footprint::add_command(footprint, path, name.trim(), target);
        }
        if !is_commands(group) && !group.is_empty() && plugins.len() < DISTINCT_LIMIT {
            plugins.insert(group);
        }
    }
    if !plugins.is_empty() {
        findings.insert(Finding::new(PLUGIN).because(&Vec::from_iter(plugins).join(", ")));
    }
    Vec::from_iter(findings)
}

/// INI parsers copy the default section into every other.
fn is_commands(heading: &str) -> bool {
    heading.split(['[', ']']).any(|group| {
        ["console_scripts", "gui_scripts", "default"].iter().any(|commands| group.trim().eq_ignore_ascii_case(commands))
    })
}

/// pip searches the line for the first part that looks like a command, and its versions differ on what does.
fn has_unclear_name(line: &str) -> bool {
    let is_plain = |name: &str| name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_.+-".contains(&byte));
    match line.split_once('=') {
        Some((name, target)) => !is_plain(name.trim_end()) || target.contains('='),
        // Older uvs take a colon for `=`.
        None => line.contains(':') && !line.starts_with(';'),
    }
}

/// What the command of a `name = module:function` line would replace.
fn replaced(line: &str, project: &str) -> Option<String> {
    let name = line.split('=').next()?.trim();
    if name.contains(['/', '\\']) && !line.starts_with(';') {
        return Some("a command whose name is a path".into());
    }
    // Folding cuts at a colon, which some INI parsers take for `=`.
    let name = fold(name);
    // Its script imports the wheel's module, and a `.pth` file can put the commands on the import path.
    let hook = top_module(name.trim()).filter(|module| ["sitecustomize", "usercustomize"].contains(module));
    hook.map(String::from).or_else(|| replaced_beside_commands(name.trim(), project))
}
