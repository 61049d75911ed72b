//! A client's `User-Agent`, in a few words.

use crate::text::{clip, printable};

const DESCRIPTION_LIMIT: usize = 120;

/// pip and uv send JSON after their version. The log may have cut it, so it is searched and not parsed.
pub fn describe(agent: &str) -> String {
    let (program, details) = agent.split_once(" {").unwrap_or((agent, ""));
    let text = |start: &str| details.split_once(start)?.1.split_once('"').map(|(value, _)| value);
    let python = text(r#""python":""#).map(|version| format!("Python {version}"));
    let machine = [r#""system":{"name":""#, r#""cpu":""#, r#""lib":""#].into_iter().filter_map(text);
    let machine = Some(machine.collect::<Vec<_>>().join(" ")).filter(|machine| !machine.is_empty());
    let parts: Vec<_> = [program.to_owned()].into_iter().chain(python).chain(machine).collect();
    printable(clip(&parts.join(", "), DESCRIPTION_LIMIT)).into_owned()
}
