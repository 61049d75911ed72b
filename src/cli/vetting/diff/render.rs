//! A diff for a terminal or for a pull request, with what should alarm a reviewer first.

use crate::cli::vetting::listed;
use crate::config::units::Size;
use crate::curate::vet::diff::{Diff, File, Found};
use crate::text::{count, printable};

/// How many reasons are given for one new package.
const VIA_SHOWN: usize = 3;

#[derive(Clone, Copy, PartialEq)]
pub enum Style {
    Text,
    Markdown,
}

pub fn render(diff: &Diff, style: Style) -> String {
    let sections = alarms(diff, style).into_iter().chain(changes(diff, style));
    let mut parts: Vec<_> =
        sections.filter(|(_, lines)| !lines.is_empty()).map(|(title, lines)| style.section(title, &lines)).collect();
    let Diff { old, new, .. } = diff;
    if parts.is_empty() && old == new {
        return "No pin has changed.".into();
    }
    let (sign, change) = (if new.size < old.size { '-' } else { '+' }, Size(new.size.abs_diff(old.size)));
    parts.push(format!(
        "Size: {} in {} ({sign}{change}), was {} in {}.",
        Size(new.size),
        count(new.files, "file"),
        Size(old.size),
        count(old.files, "file")
    ));
    parts.join("\n\n")
}

type Section = (&'static str, Vec<String>);

fn alarms(diff: &Diff, style: Style) -> [Section; 3] {
    let hashes = diff.changed_hashes.iter().map(|change| {
        let [old, new] = [change.old, change.new].map(|digest| style.quote(digest));
        format!("{} {}: {old} -> {new}", style.quote(&change.package), style.quote(&change.file))
    });
    let upstreams = diff.changed_upstreams.iter().map(|change| {
        format!("{}: {} -> {}", style.quote(&change.package), style.quote(&change.old), style.quote(&change.new))
    });
    let dropped = diff.dropped_findings.iter().map(|found| style.finding(found));
    [
        ("WARNING: HASH CHANGED. The same version has other bytes: find out why before you merge", hashes.collect()),
        ("WARNING: FINDING DROPPED. The same bytes no longer need approval: was the lock edited?", dropped.collect()),
        ("WARNING: UPSTREAM CHANGED. The same name comes from another registry", upstreams.collect()),
    ]
}

fn changes(diff: &Diff, style: Style) -> [Section; 8] {
    let added = diff.added.iter().map(|added| {
        let via = added.via.iter().take(VIA_SHOWN).map(|via| style.quote(via));
        let rest = (added.via.len() > VIA_SHOWN).then(|| format!("and {} more", added.via.len() - VIA_SHOWN));
        // A snapshot's pins give no reason.
        let via = if added.via.is_empty() { String::new() } else { format!(" via {}", listed(via.chain(rest))) };
        format!("{} ({}){via}", style.quote(&added.package), Size(added.size))
    });
    let versions = diff.changed_versions.iter().map(|change| {
        let [old, new] = [&change.old, &change.new].map(|versions| style.quote(listed(versions)));
        format!("{} {old} -> {new}", style.quote(&change.package))
    });
    let findings = |blocks| {
        let line = |found: &Found| {
            format!("{}{}", style.finding(found), if found.seen_before { ", as in the version before" } else { "" })
        };
        diff.findings.iter().filter(|found| found.blocks == blocks).map(line).collect()
    };
    let files = |files: &[File]| {
        files.iter().map(|file| format!("{} {}", style.quote(&file.package), style.quote(&file.file))).collect()
    };
    [
        ("Install-time code in new files", findings(true)),
        ("New names", added.collect()),
        ("Changed versions", versions.collect()),
        ("New files of versions that were pinned already", files(&diff.added_files)),
        ("The same files with other facts, such as a yank or a branch's name", files(&diff.changed_facts)),
        ("Other findings, which need no approval", findings(false)),
        ("Removed names", diff.removed.iter().map(|package| style.quote(package)).collect()),
        ("Removed files", files(&diff.removed_files)),
    ]
}

impl Style {
    fn section(self, title: &str, lines: &[String]) -> String {
        match self {
            Self::Text => format!("{title} ({})\n  {}", lines.len(), lines.join("\n  ")),
            Self::Markdown => format!("### {title} ({})\n\n- {}", lines.len(), lines.join("\n- ")),
        }
    }

    /// Text from a lock. In a code span it can be no link, image, mention or HTML.
    fn quote(self, text: impl ToString) -> String {
        let text = printable(&text.to_string()).into_owned();
        match self {
            Self::Markdown if !text.is_empty() => format!("`{}`", text.replace('`', "\\u{60}")),
            _ => text,
        }
    }

    fn finding(self, found: &Found) -> String {
        format!("{} has {}", self.quote(&found.package), self.quote(&found.finding))
    }
}
