//! Poetry's own spelling of versions.

use uv_pep440::{Version, VersionSpecifiers};

/// The most bytes of a version constraint.
const CONSTRAINT_LIMIT: usize = 4096;

/// A constraint such as `^1.2 || >=3 <4`, as the PEP 440 specifiers of each of its alternatives.
pub(super) fn alternatives(constraint: &str) -> Option<Vec<VersionSpecifiers>> {
    let alternative = |text: &str| {
        let (mut clauses, mut operator) = (Vec::new(), String::new());
        for word in text.split([',', ' ']).filter(|word| !word.is_empty()) {
            let version = word.trim_start_matches(['^', '~', '<', '>', '=', '!']);
            operator += &word[..word.len() - version.len()];
            if !version.is_empty() {
                clauses.extend(clause(&std::mem::take(&mut operator), version)?);
            }
        }
        operator.is_empty().then(|| clauses.join(",").parse().ok())?
    };
    let parts = constraint.split('|').filter(|part| constraint.is_empty() || !part.is_empty());
    (constraint.len() <= CONSTRAINT_LIMIT).then(|| parts.map(alternative).collect())?
}

fn clause(operator: &str, version: &str) -> Option<Vec<String>> {
    let up_to = |position: fn(&[u64]) -> usize| {
        let lowest: Version = version.trim_end_matches(".*").parse().ok()?;
        let mut next = lowest.release()[..=position(&lowest.release())].to_vec();
        *next.last_mut()? = next.last()?.checked_add(1)?;
        Some(vec![format!(">={lowest}"), format!("<{}", Version::new(next))])
    };
    match operator {
        _ if version == "*" => Some(Vec::new()),
        "^" => {
            up_to(|parts| parts.iter().position(|part| *part != 0).unwrap_or(usize::MAX).min(parts.len() - 1).min(2))
        }
        "~" => up_to(|parts| usize::from(parts.len() > 1)),
        "" | "=" | "==" => Some(vec![format!("=={}", version.replace(".x", ".*"))]),
        "!=" => Some(vec![format!("!={version}")]),
        _ => Some(vec![format!("{operator}{}", version.trim_end_matches(".*"))]),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn constraints_mean_what_they_do_in_poetry() {
        for (constraint, expected) in [
            ("*", Some("")),
            ("", Some("")),
            ("1.2", Some("==1.2")),
            ("1.2.*", Some("==1.2.*")),
            ("^1.2.3", Some(">=1.2.3, <2")),
            ("^0.2.3", Some(">=0.2.3, <0.3")),
            ("^0.0.3", Some(">=0.0.3, <0.0.4")),
            ("^0.0", Some(">=0.0, <0.1")),
            ("^0", Some(">=0, <1")),
            ("~1.2.3", Some(">=1.2.3, <1.3")),
            ("~1", Some(">=1, <2")),
            ("~=1.2", Some("~=1.2")),
            (">= 1.2 < 1.5,!=1.3", Some(">=1.2, !=1.3, <1.5")),
            ("~2.7 || ^3.6", Some(">=2.7, <2.8 | >=3.6, <4")),
            (">=", None),
            ("^latest", None),
            ("^18446744073709551615", None),
        ] {
            let found = alternatives(constraint).map(|all| all.iter().map(ToString::to_string).collect::<Vec<_>>());
            assert_eq!(found.map(|all| all.join(" | ")).as_deref(), expected, "{constraint}");
        }
    }
}
